/* Whole saved profiles to and from bytes and files. */
#include "base/file.h"
#include "base/call.h"
#include "collectors/saved/saved.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/crc.h"
#include "base/error.h"
#include "base/replace.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#define SAVED_MAGIC "\211EMPF\r\n\032" /* as in PNG, a copy in text mode changes it */

/* Version 1 is version 2 without sections. */
enum { SAVED_VERSION = 2 };

/* Little-endian. */
typedef struct saved_header {
    char magic[8];
    uint32_t version;
    uint32_t crc;    /* of all that follows the header */
    uint64_t length; /* of the file */
} saved_header;

_Static_assert(sizeof(saved_header) == EMI_SAVED_HEADER_BYTES, "the header has no padding");

static size_t saved_table_bytes(const emi_record_table *table)
{
    uint8_t prefix[EMI_NUMBER_BYTES];
    size_t bytes = 0;
    for (size_t i = 0; i < table->count; i++) {
        size_t length = table->records[i].length;
        bytes += (size_t)(emi_store_number(prefix, length) - prefix) + length;
    }
    return bytes;
}

static void saved_table_pack(emi_packer *out, const emi_record_table *table)
{
    emi_pack_number(out, table->count);
    for (size_t i = 0; i < table->count; i++)
        emi_pack_block(out, emi_record_span(&table->records[i]));
}

em_status emi_saved_encode(const em_saved *saved, emi_packer *out)
{
    saved_header header = {SAVED_MAGIC, htole32(SAVED_VERSION), 0, 0};
    size_t most = sizeof header + (size_t)5 * EMI_NUMBER_BYTES +
                  saved_table_bytes(&saved->methods) + saved_table_bytes(&saved->accesses) +
                  saved->sections.length;
    if (most > EMI_SAVED_MAX_BYTES)
        return emi_fail(EM_ERR_LIMIT, "a saved profile must be under 4 GiB");
    emi_pack_grow(out, most);
    emi_pack_bytes(out, &header, sizeof header);
    emi_pack_number(out, saved->runs);
    emi_pack_number(out, saved->duration_ns);
    saved_table_pack(out, &saved->methods);
    saved_table_pack(out, &saved->accesses);
    emi_pack_bytes(out, saved->sections.bytes, saved->sections.length);
    if (out->failed)
        return EM_ERR_MEMORY;
    header.crc = htole32(emi_crc32(0, out->bytes + sizeof header, out->length - sizeof header));
    header.length = htole64(out->length);
    memcpy(out->bytes, &header, sizeof header);
    return EM_OK;
}

em_status em_saved_write(const em_saved *saved, const char *path)
{
    EMI_CALL;
    if (!saved || !path)
        return emi_fail_null();
    emi_packer file = {.allocator = &saved->allocator};
    em_status status = emi_saved_encode(saved, &file);
    if (status == EM_OK)
        status = emi_replace_file(path, file.bytes, file.length);
    emi_free(file.allocator, file.bytes);
    return status;
}

/* Checks what the first `size` bytes can show, and puts the header in the host's byte order. */
static em_status saved_header_read(const void *bytes, size_t size, saved_header *header)
{
    if (size == 0)
        return emi_fail(EM_ERR_FORMAT, "empty, not a saved profile");
    if (memcmp(bytes, SAVED_MAGIC, emi_min(size, sizeof header->magic)) != 0)
        return emi_fail(EM_ERR_FORMAT, "%s",
                        memmem(bytes, emi_min(size, sizeof *header), "EMPF", 4)
                            ? "damaged at its start, as if it had been copied as text"
                            : "not a saved profile");
    if (size < sizeof *header)
        return emi_fail(EM_ERR_FORMAT, "truncated: it ends inside its header");
    memcpy(header, bytes, sizeof *header);
    header->version = le32toh(header->version);
    header->crc = le32toh(header->crc);
    header->length = le64toh(header->length);
    if (header->version < 1 || header->version > SAVED_VERSION)
        return emi_fail(EM_ERR_MISMATCH, "format version %" PRIu32 ", and this libem reads 1 to %d",
                        header->version, SAVED_VERSION);
    if (header->length > EMI_SAVED_MAX_BYTES)
        return emi_fail(EM_ERR_LIMIT, "damaged or too big: its header gives a length over 4 GiB");
    return EM_OK;
}

static em_status saved_check_length(const saved_header *header, uint64_t size)
{
    if (size < header->length)
        return emi_fail(EM_ERR_FORMAT, "truncated: it has %" PRIu64 " of its %" PRIu64 " bytes",
                        size, header->length);
    if (size > header->length)
        return emi_fail(EM_ERR_FORMAT, "damaged: it goes on past its %" PRIu64 " bytes",
                        header->length);
    return EM_OK;
}

static bool saved_access_valid(emi_span record, uint64_t *latest_order)
{
    uint64_t order = emi_access_record_unpack(&record).order;
    bool in_order = order >= *latest_order;
    *latest_order = order;
    return in_order && emi_span_done(record);
}

/* The checksum is taken just ahead of the records, which are then still in the cache. */
typedef struct saved_reader {
    emi_span in, unsummed;
    uint32_t crc;
    bool with_sections;
} saved_reader;

static void saved_sum(saved_reader *reader, size_t bytes)
{
    bytes = emi_min(bytes, emi_span_length(reader->unsummed));
    reader->crc = emi_crc32(reader->crc, reader->unsummed.at, bytes);
    reader->unsummed.at += bytes;
}

typedef struct saved_entry {
    emi_span record;
    emi_record_key key;
    uint32_t hash;
} saved_entry;

/* Its record is a failed span if it has no key. */
static saved_entry saved_next_entry(saved_reader *reader, const emi_record_table *table)
{
    enum { SUMMED_AT_ONCE = 64 << 10 };
    if ((uintptr_t)reader->in.at >= (uintptr_t)reader->unsummed.at)
        saved_sum(reader, SUMMED_AT_ONCE);
    emi_span record = emi_unpack_block(&reader->in), rest = record;
    emi_record_key key = emi_record_key_unpack(&rest);
    return (saved_entry){rest.at ? record : rest, key, emi_records_prefetch(table, key)};
}

static em_status saved_table_unpack(em_saved *saved, emi_record_table *table, saved_reader *reader)
{
    enum { SMALLEST_RECORD = 7, AHEAD = 16 }; /* or each slot would be a wait for memory */
    bool of_methods = table == &saved->methods, is_view = !saved->image;
    const char *noun = of_methods ? "method" : "subject";
    size_t count = emi_unpack_length(&reader->in);
    if (!reader->in.at || count > emi_span_length(reader->in) / SMALLEST_RECORD)
        return emi_fail(EM_ERR_FORMAT, "malformed: a bad count of %ss", noun);
    EMI_TRY(emi_records_reserve(&saved->allocator, table, count));
    uint64_t latest_order = 0;
    saved_entry entries[AHEAD];
    for (size_t i = 0, read = 0; i < count; i++) {
        for (; read < count && read < i + AHEAD; read++)
            entries[read % AHEAD] = saved_next_entry(reader, table);
        const saved_entry *entry = &entries[i % AHEAD];
        emi_span record = entry->record;
        if (!record.at ||
            !(of_methods ? is_view || emi_method_record_valid(record, reader->with_sections)
                         : saved_access_valid(record, &latest_order)))
            return emi_fail(EM_ERR_FORMAT, "malformed: %s %zu is not valid", noun, i);
        emi_record_place place = emi_records_find_hashed(table, entry->key, entry->hash);
        if (place.exact)
            return emi_fail(EM_ERR_FORMAT, "malformed: %s %zu repeats an earlier one", noun, i);
        emi_records_insert(
            table, place, (emi_record){(uint8_t *)record.at, (uint32_t)emi_span_length(record), 0});
    }
    return EM_OK;
}

static em_status saved_body_unpack(em_saved *saved, saved_reader *reader)
{
    saved->runs = emi_unpack_number(&reader->in);
    saved->duration_ns = emi_unpack_number(&reader->in);
    EMI_TRY(saved_table_unpack(saved, &saved->methods, reader));
    EMI_TRY(saved_table_unpack(saved, &saved->accesses, reader));
    emi_span rest = reader->in;
    if (!(reader->with_sections ? emi_sections_valid(rest) : emi_span_done(rest)))
        return emi_fail(EM_ERR_FORMAT,
                        "malformed: bytes follow the last record that are no valid section");
    saved->sections = (emi_record){(uint8_t *)rest.at, (uint32_t)emi_span_length(rest), 0};
    return EM_OK;
}

/* `image` has the length that `header` gives. A wrong checksum explains any other failure. */
static em_status saved_unpack(em_saved *saved, const uint8_t *image, const saved_header *header)
{
    emi_span body = {image + sizeof *header, image + header->length};
    saved_reader reader = {body, body, .with_sections = header->version > 1};
    em_status status = saved_body_unpack(saved, &reader);
    saved_sum(&reader, SIZE_MAX);
    return reader.crc == header->crc ? status
                                     : emi_fail(EM_ERR_FORMAT, "damaged: its checksum is wrong");
}

static em_status saved_conclude(em_status status, em_saved **saved)
{
    if (status != EM_OK) {
        em_saved_destroy(*saved);
        *saved = NULL;
    }
    return status;
}

static em_status saved_from_bytes(const em_allocator *allocator, const void *bytes, size_t size,
                                  bool copy, em_saved **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!out || (!bytes && size))
        return emi_fail_null();
    saved_header header;
    EMI_TRY(saved_header_read(bytes, size, &header));
    EMI_TRY(saved_check_length(&header, size));
    EMI_TRY(emi_saved_create(allocator, out));
    if (copy) {
        (*out)->image = emi_new(&(*out)->allocator, uint8_t, size);
        bytes = (*out)->image ? memcpy((*out)->image, bytes, size) : NULL;
    }
    return saved_conclude(bytes ? saved_unpack(*out, bytes, &header) : EM_ERR_MEMORY, out);
}

em_status em_saved_decode(const em_allocator *allocator, const void *bytes, size_t size,
                          em_saved **out)
{
    return saved_from_bytes(allocator, bytes, size, true, out);
}

em_status em_saved_view(const em_allocator *allocator, const void *bytes, size_t size,
                        em_saved **out)
{
    return saved_from_bytes(allocator, bytes, size, false, out);
}

/* Memory follows the bytes that there really are, and not the length that the header claims. */
static em_status saved_read_stream(em_saved *saved, FILE *stream)
{
    enum { PIPE_STEP = 1 << 16 };
    saved_header raw, header;
    size_t size = fread(&raw, 1, sizeof raw, stream), capacity = 0;
    if (ferror(stream))
        return emi_fail(EM_ERR_SYSTEM, "%s", strerror(errno));
    EMI_TRY(saved_header_read(&raw, size, &header));

    struct stat facts;
    size_t step = fstat(fileno(stream), &facts) == 0 ? (size_t)facts.st_size + 1 : 0;
    while (size <= header.length && !feof(stream)) {
        size_t wanted = emi_min(size + emi_max(step, PIPE_STEP), header.length + 1);
        if (!EMI_RESERVE(&saved->allocator, saved->image, capacity, wanted))
            return EM_ERR_MEMORY;
        size += fread(saved->image + size, 1, wanted - size, stream);
        if (ferror(stream))
            return emi_fail(EM_ERR_SYSTEM, "%s", strerror(errno));
    }
    EMI_TRY(saved_check_length(&header, size));
    return saved_unpack(saved, saved->image, &header);
}

static FILE *saved_open(const char *path)
{
    EMI_HIGH_DESCRIPTORS;
    return fopen(path, "rbe");
}

em_status em_saved_read(const em_allocator *allocator, const char *path, em_saved **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!path || !out)
        return emi_fail_null();
    FILE *stream = saved_open(path);
    if (!stream) {
        int error = errno;
        return emi_fail(error == ENOENT ? EM_ERR_NOT_FOUND : EM_ERR_SYSTEM, "%s: %s", path,
                        strerror(error));
    }
    em_status status = emi_saved_create(allocator, out);
    if (status == EM_OK)
        status = saved_conclude(saved_read_stream(*out, stream), out);
    fclose(stream);
    return status == EM_OK ? EM_OK : emi_fail(status, "%s: %s", path, em_last_error());
}

uint64_t emi_saved_fingerprint(const char *path)
{
    struct stat facts;
    FILE *stream = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? saved_open(path) : NULL;
    if (!stream)
        return 0;
    saved_header header;
    bool whole = fread(&header, sizeof header, 1, stream) == 1;
    fclose(stream);
    return whole ? le64toh(header.length) << 32 | le32toh(header.crc) : 0;
}
