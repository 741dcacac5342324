/* Adding up records, and the merge of files.
 *
 * Counts add in any order. What does depend on order is the order of records, which rare values
 * a crowded site drops, and whose labels are kept. So the files are taken in an order that their
 * content decides. */
#include "base/call.h"
#include "collectors/saved/saved.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

#include <endian.h>
#include <stdlib.h>

/* Most numbers are flags or cold counts. This adds up to eight at once, as far as they and their
 * sums take a byte each, and returns how many it added. `sum` has room for eight. */
static size_t merge_small_counts(uint8_t *sum, const uint8_t *ours, const uint8_t *theirs)
{
    uint64_t a, b;
    memcpy(&a, ours, sizeof a);
    memcpy(&b, theirs, sizeof b);
    uint64_t bytes = htole64(le64toh(a) + le64toh(b));
    memcpy(sum, &bytes, sizeof bytes);
    uint64_t long_ones = le64toh(a | b | bytes) & 0x8080808080808080;
    return long_ones ? (size_t)__builtin_ctzll(long_ones) / 8 : 8;
}

/* The shorter list goes on with zeros. */
static void merge_counts(emi_packer *out, emi_span ours, emi_span theirs, uint64_t weight)
{
    size_t start = emi_pack_open(out);
    uint8_t *at = emi_pack_room(out, emi_span_length(theirs) * EMI_NUMBER_BYTES);
    if (!at)
        return;
    while (theirs.at != theirs.end) {
        if (weight == 1 && emi_span_length(ours) >= 8 && emi_span_length(theirs) >= 8) {
            size_t added = merge_small_counts(at, ours.at, theirs.at);
            at += added;
            ours.at += added;
            theirs.at += added;
            if (added == 8)
                continue;
        }
        uint64_t more = emi_mul_sat(emi_unpack_number(&theirs), weight);
        at = emi_store_number(at, emi_add_sat(emi_unpack_number(&ours), more));
    }
    out->length = (size_t)(at - out->bytes);
    emi_pack_bytes(out, ours.at, emi_span_length(ours));
    emi_pack_close(out, start);
}

static void merge_values(emi_packer *out, emi_span ours, emi_span theirs, uint64_t weight)
{
    size_t start = emi_pack_open(out);
    while (theirs.at != theirs.end) {
        if (emi_site_values_add_alike(out, &ours, &theirs, weight))
            continue;
        emi_site_values site, more;
        emi_site_values_unpack(&ours, &site);
        emi_site_values_unpack(&theirs, &more);
        emi_site_values_add(&site, &more, weight);
        emi_site_values_pack(out, &site);
    }
    emi_pack_close(out, start);
}

/* Pairs parts of equal shape, and keeps the rest apart. Returns the number of pairs, which is more
 * than EMI_SAVED_MAX_PARTS if they did not fit. */
static size_t merge_pair_parts(emi_method_record ours, emi_method_record theirs, emi_part *mine,
                               emi_part *yours)
{
    size_t count = ours.part_count;
    for (size_t i = 0; i < count; i++) {
        mine[i] = emi_part_unpack(&ours.parts);
        yours[i] = (emi_part){0};
    }
    for (size_t i = 0; i < theirs.part_count; i++) {
        emi_part part = emi_part_unpack(&theirs.parts);
        size_t at = 0;
        while (at < count && (yours[at].shape.at || !emi_span_equal(mine[at].shape, part.shape)))
            at++;
        if (at == EMI_SAVED_MAX_PARTS)
            return at + 1;
        if (at == count)
            mine[count++] = (emi_part){.shape = part.shape, .labels = part.labels};
        yours[at] = part;
    }
    return count;
}

static uint64_t merge_hot_time(const emi_method_record *record)
{
    return record->hot_runs ? record->hot_at_ns : UINT64_MAX;
}

static emi_method_record merge_heads(const emi_method_record *ours, const emi_method_record *theirs,
                                     uint64_t weight)
{
    uint64_t our_time = merge_hot_time(ours), their_time = merge_hot_time(theirs);
    bool keep_status = ours->status.at && (ours->tier != theirs->tier ? ours->tier > theirs->tier
                                                                      : our_time <= their_time);
    emi_method_record sum = keep_status ? *ours : *theirs;
    sum.size = (uint32_t)emi_max(ours->size, theirs->size);
    sum.warm_tier = (uint32_t)emi_max(ours->warm_tier, theirs->warm_tier);
    sum.runs = emi_add_sat(ours->runs, emi_mul_sat(theirs->runs, weight));
    sum.hot_runs = emi_add_sat(ours->hot_runs, emi_mul_sat(theirs->hot_runs, weight));
    sum.hot_at_ns = sum.hot_runs ? emi_min(our_time, their_time) : 0;
    return sum;
}

static em_status merge_methods(emi_packer *out, const emi_record *record, emi_span more,
                               uint64_t weight, bool earlier)
{
    emi_method_record ours = {0}, theirs = emi_method_record_unpack(more);
    if (record)
        ours = emi_method_record_unpack(emi_record_span(record));
    emi_method_record sum = merge_heads(&ours, &theirs, weight);
    emi_part mine[EMI_SAVED_MAX_PARTS], yours[EMI_SAVED_MAX_PARTS];
    sum.part_count = merge_pair_parts(ours, theirs, mine, yours);
    if (sum.part_count > EMI_SAVED_MAX_PARTS)
        return emi_fail(EM_ERR_LIMIT, "over %d profiles of different shapes for the method %s",
                        EMI_SAVED_MAX_PARTS, sum.key.name);

    emi_method_record_pack(out, &sum);
    for (size_t i = 0; i < sum.part_count; i++) {
        emi_pack_block(out, mine[i].shape);
        emi_pack_block(out, mine[i].labels);
        if (yours[i].shape.at) {
            merge_counts(out, mine[i].counts, yours[i].counts, weight);
            merge_values(out, mine[i].values, yours[i].values, weight);
        } else {
            emi_pack_block(out, mine[i].counts);
            emi_pack_block(out, mine[i].values);
        }
    }
    emi_sections_merge(
        out, emi_method_record_sections(&ours), emi_method_record_sections(&theirs), weight,
        earlier || sum.status.at == ours.status.at ? EMI_LIST_OURS : EMI_LIST_THEIRS);
    return EM_OK;
}

static emi_packer *merge_scratch(em_saved *saved)
{
    saved->scratch.length = 0;
    saved->scratch.failed = false;
    return &saved->scratch;
}

static em_status merge_locate(em_saved *saved, emi_record_table *table, emi_record_key key,
                              emi_record_place *place)
{
    merge_scratch(saved);
    EMI_TRY(emi_records_reserve(&saved->allocator, table, table->count + 1));
    *place = emi_records_find(table, key);
    return EM_OK;
}

static em_status merge_store(em_saved *saved, emi_record_table *table, emi_record_place place,
                             emi_span bytes)
{
    if (saved->scratch.failed)
        return EM_ERR_MEMORY;
    emi_record fresh = {0};
    EMI_TRY(emi_record_assign(&saved->allocator, place.exact ? place.exact : &fresh, bytes));
    if (!place.exact)
        emi_records_insert(table, place, fresh);
    return EM_OK;
}

static em_status merge_record(em_saved *saved, emi_span record, uint64_t weight, bool earlier)
{
    emi_span rest = record;
    emi_record_place place;
    EMI_TRY(merge_locate(saved, &saved->methods, emi_record_key_unpack(&rest), &place));
    if (place.exact || weight != 1) {
        EMI_TRY(merge_methods(&saved->scratch, place.exact, record, weight, earlier));
        record = emi_packed(&saved->scratch);
    }
    return merge_store(saved, &saved->methods, place, record);
}

em_status emi_saved_add_method(em_saved *saved, emi_span record, uint64_t weight)
{
    return merge_record(saved, record, weight, false);
}

em_status emi_saved_add_renamed(em_saved *saved, emi_span record, const char *suffix)
{
    emi_record_key key = emi_record_key_unpack(&record);
    emi_packer renamed = {.allocator = &saved->allocator};
    emi_pack_text(&renamed, key.group);
    emi_pack_bytes(&renamed, key.name, strlen(key.name));
    emi_pack_text(&renamed, suffix);
    emi_pack_number(&renamed, key.checksum);
    emi_pack_bytes(&renamed, record.at, emi_span_length(record));
    em_status status =
        renamed.failed ? EM_ERR_MEMORY : emi_saved_add_method(saved, emi_packed(&renamed), 1);
    emi_free(renamed.allocator, renamed.bytes);
    return status;
}

em_status emi_saved_add_earlier(em_saved *saved, emi_span record)
{
    return merge_record(saved, record, 1, true);
}

em_status emi_saved_add_sections(em_saved *saved, emi_span sections, uint64_t weight,
                                 emi_list_choice choice)
{
    if (!emi_span_length(sections))
        return EM_OK;
    emi_packer *sum = merge_scratch(saved);
    emi_sections_merge(sum, emi_record_span(&saved->sections), sections, weight, choice);
    return sum->failed ? EM_ERR_MEMORY
                       : emi_record_assign(&saved->allocator, &saved->sections, emi_packed(sum));
}

em_status emi_saved_add_access(em_saved *saved, const em_access_count *count)
{
    emi_record_key key = {count->kind, count->name, 0};
    emi_record_place place;
    EMI_TRY(merge_locate(saved, &saved->accesses, key, &place));
    em_access_count ours = {.order = UINT64_MAX};
    if (place.exact) {
        emi_span record = emi_record_span(place.exact);
        ours = emi_access_record_unpack(&record);
    }
    emi_packer *out = &saved->scratch;
    emi_record_key_pack(out, key);
    emi_pack_number(out, emi_add_sat(ours.reads, count->reads));
    emi_pack_number(out, emi_add_sat(ours.writes, count->writes));
    emi_pack_number(out, emi_min(ours.order, count->order));
    return merge_store(saved, &saved->accesses, place, emi_packed(out));
}

em_status emi_saved_add_accesses(em_saved *saved, const em_saved *more, uint64_t weight)
{
    em_access_count count;
    for (size_t i = 0; em_saved_access_at(more, i, &count); i++) {
        count.reads = emi_mul_sat(count.reads, weight);
        count.writes = emi_mul_sat(count.writes, weight);
        EMI_TRY(emi_saved_add_access(saved, &count));
    }
    return EM_OK;
}

typedef struct merge_touch {
    uint64_t order;
    emi_record record;
} merge_touch;

/* Records begin with their kind and name, which differ. */
static int merge_compare_touches(const void *left, const void *right)
{
    const merge_touch *a = left, *b = right;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return memcmp(a->record.bytes, b->record.bytes, emi_min(a->record.length, b->record.length));
}

em_status emi_saved_sort_accesses(em_saved *saved)
{
    emi_record_table *table = &saved->accesses;
    merge_touch *touches = emi_new(&saved->allocator, merge_touch, table->count);
    if (!touches)
        return EM_ERR_MEMORY;
    for (size_t i = 0; i < table->count; i++) {
        emi_span bytes = emi_record_span(&table->records[i]);
        touches[i] = (merge_touch){emi_access_record_unpack(&bytes).order, table->records[i]};
    }
    qsort(touches, table->count, sizeof *touches, merge_compare_touches);
    for (size_t i = 0; i < table->count; i++)
        table->records[i] = touches[i].record;
    emi_free(&saved->allocator, touches);
    return EM_OK;
}

typedef struct merge_input {
    uint64_t fingerprint;
    em_saved_input file;
} merge_input;

static int merge_compare_inputs(const void *left, const void *right)
{
    const merge_input *a = left, *b = right;
    if (a->fingerprint != b->fingerprint)
        return a->fingerprint < b->fingerprint ? -1 : 1;
    if (a->file.weight != b->file.weight)
        return a->file.weight < b->file.weight ? -1 : 1;
    return strcmp(a->file.path, b->file.path);
}

typedef struct merge_progress {
    void (*tell)(void *context, double done); /* or NULL */
    void *context;
    size_t file, files;
} merge_progress;

/* The first file's records need no copy. */
static em_status merge_all_methods(em_saved *sum, em_saved *more, uint64_t weight,
                                   const merge_progress *progress)
{
    enum { AHEAD = 8, TELL_EVERY = 1 << 12 };
    const emi_record_table *theirs = &more->methods;
    if (!sum->methods.count && !sum->image && weight == 1) {
        emi_saved_take_methods(sum, more);
        return EM_OK;
    }
    EMI_TRY(emi_records_reserve(&sum->allocator, &sum->methods, theirs->count));
    for (size_t i = 0; i < theirs->count; i++) {
        if (progress->tell && i % TELL_EVERY == 0) {
            double files_done = (double)progress->file + (double)i / (double)theirs->count;
            progress->tell(progress->context, files_done / (double)progress->files);
        }
        if (i + AHEAD < theirs->count) {
            emi_span soon = emi_record_span(&theirs->records[i + AHEAD]);
            emi_records_prefetch(&sum->methods, emi_record_key_unpack(&soon));
        }
        EMI_TRY(emi_saved_add_method(sum, emi_record_span(&theirs->records[i]), weight));
    }
    return EM_OK;
}

static em_status merge_file(em_saved *sum, em_saved_input file, const merge_progress *progress)
{
    em_saved *more;
    EMI_TRY(em_saved_read(&sum->allocator, file.path, &more));
    sum->runs = emi_add_sat(sum->runs, emi_mul_sat(more->runs, file.weight));
    sum->duration_ns = emi_max(sum->duration_ns, more->duration_ns);
    em_status status = merge_all_methods(sum, more, file.weight, progress);
    if (status == EM_OK)
        status = emi_saved_add_sections(sum, emi_record_span(&more->sections), file.weight,
                                        EMI_LIST_LONGER);
    if (status == EM_OK)
        status = emi_saved_add_accesses(sum, more, file.weight);
    em_saved_destroy(more);
    return status == EM_OK ? EM_OK : emi_fail(status, "%s: %s", file.path, em_last_error());
}

static em_status merge_files(em_saved *sum, const em_saved_input *inputs, merge_progress progress)
{
    size_t count = progress.files;
    merge_input *sorted = emi_new(&sum->allocator, merge_input, count);
    if (!sorted)
        return EM_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        sorted[i] = (merge_input){emi_saved_fingerprint(inputs[i].path), inputs[i]};
    qsort(sorted, count, sizeof *sorted, merge_compare_inputs);
    em_status status = EM_OK;
    for (; progress.file < count && status == EM_OK; progress.file++)
        status = merge_file(sum, sorted[progress.file].file, &progress);
    emi_free(&sum->allocator, sorted);
    return status == EM_OK ? emi_saved_sort_accesses(sum) : status;
}

em_status em_saved_merge_with_progress(const em_allocator *allocator, const em_saved_input *inputs,
                                       size_t count, void (*progress)(void *context, double done),
                                       void *context, em_saved **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!out || (!inputs && count))
        return emi_fail_null();
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i].path)
            return emi_fail_null();
        if (!inputs[i].weight)
            return emi_fail(EM_ERR_ARGUMENT, "%s: the weight must be at least 1", inputs[i].path);
    }
    em_saved *sum;
    EMI_TRY(emi_saved_create(allocator, &sum));
    em_status status = merge_files(sum, inputs, (merge_progress){progress, context, 0, count});
    if (status == EM_OK)
        *out = sum;
    else
        em_saved_destroy(sum);
    return status;
}

em_status em_saved_merge(const em_allocator *allocator, const em_saved_input *inputs, size_t count,
                         em_saved **out)
{
    return em_saved_merge_with_progress(allocator, inputs, count, NULL, NULL, out);
}
