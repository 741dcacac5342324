/* pprof's gzipped protocol buffer. Messages written end to end read as one, with their repeated
 * fields joined, so each piece is packed and compressed as it is made. */
#include "plan.h"
#include "prof.h"

#include "pprof.pb-c.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { ENTRIES, CALLS, WORK, TIME_NS, VALUE_COUNT };
enum { MAPPING_ID = 1 };

typedef struct pprof_writer {
    FILE *out;
    z_stream zip;
    VECTOR(uint8_t) packed;
    names strings;
    VECTOR(uint64_t) callee_locations; /* by string number; 0 until it has one */
    names inlined;                     /* callees, */
    VECTOR(double) inlined_counts;     /* and the counts of all their copies */
    uint64_t functions, locations;
    int shifts[VALUE_COUNT];
    int types; /* all but the last, if the profile has no time */
} pprof_writer;

static void flush(pprof_writer *writer, int mode)
{
    Bytef bytes[1 << 14];
    writer->zip.next_in = writer->packed.items;
    writer->zip.avail_in = (uInt)writer->packed.count;
    do {
        writer->zip.next_out = bytes;
        writer->zip.avail_out = sizeof bytes;
        deflate(&writer->zip, mode);
        fwrite(bytes, 1, sizeof bytes - writer->zip.avail_out, writer->out);
    } while (!writer->zip.avail_out);
    writer->packed.count = 0;
}

static void put(pprof_writer *writer, Pprof__Profile piece)
{
    enum { BATCH = 1 << 16 };
    piece.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
    RESERVE(writer->packed, writer->packed.count + pprof__profile__get_packed_size(&piece));
    writer->packed.count +=
        pprof__profile__pack(&piece, writer->packed.items + writer->packed.count);
    if (writer->packed.count >= BATCH)
        flush(writer, Z_NO_FLUSH);
}

static int64_t put_string(pprof_writer *writer, const char *raw)
{
    const char *text = escaped(raw ? raw : "");
    size_t known = writer->strings.count, number = names_number(&writer->strings, text);
    if (number == known) {
        put(writer,
            (Pprof__Profile){.n_string_table = 1, .string_table = (char *[]){(char *)text}});
        PUSH(writer->callee_locations, 0);
    }
    return (int64_t)number;
}

static uint64_t put_function(pprof_writer *writer, const char *name, const char *file,
                             uint32_t line)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.id = ++writer->functions;
    function.name = put_string(writer, name);
    /* pprof demangles a name that equals its system name, and strips what is in brackets. */
    function.system_name = strncmp(name, "_Z", 2) == 0 ? function.name : 0;
    function.filename = put_string(writer, file);
    function.start_line = line;
    put(writer, (Pprof__Profile){.n_function = 1, .function = (Pprof__Function *[]){&function}});
    return function.id;
}

enum { MOST_FRAMES = 32 };

typedef struct frame {
    uint64_t function;
    uint32_t line;
} frame;

/* The outermost frame comes first, and has inlined the rest. */
static uint64_t put_frames(pprof_writer *writer, const frame *frames, size_t count)
{
    Pprof__Line lines[MOST_FRAMES], *pointers[MOST_FRAMES];
    for (size_t i = 0; i < count; i++) {
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].function_id = frames[count - 1 - i].function;
        lines[i].line = frames[count - 1 - i].line;
    }
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = ++writer->locations;
    location.mapping_id = MAPPING_ID;
    location.n_line = count;
    location.line = pointers;
    put(writer, (Pprof__Profile){.n_location = 1, .location = (Pprof__Location *[]){&location}});
    return location.id;
}

static uint64_t put_location(pprof_writer *writer, uint64_t function, uint32_t line)
{
    return put_frames(writer, &(frame){function, line}, 1);
}

/* `caller` may be 0. */
static void put_sample(pprof_writer *writer, uint64_t leaf, uint64_t caller, int type,
                       uint64_t count)
{
    if (!count)
        return;
    uint64_t scaled = count >> writer->shifts[type];
    int64_t values[VALUE_COUNT] = {0};
    values[type] = scaled ? (int64_t)scaled : 1;
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.n_location_id = caller ? 2 : 1;
    sample.location_id = (uint64_t[]){leaf, caller};
    sample.n_value = (size_t)writer->types;
    sample.value = values;
    put(writer, (Pprof__Profile){.n_sample = 1, .sample = (Pprof__Sample *[]){&sample}});
}

static uint64_t callee_location(pprof_writer *writer, const char *name)
{
    size_t number = (size_t)put_string(writer, name);
    if (!writer->callee_locations.items[number]) {
        uint64_t location = put_location(writer, put_function(writer, name, NULL, 0), 0);
        writer->callee_locations.items[number] = location;
    }
    return writer->callee_locations.items[number];
}

static void put_calls(pprof_writer *writer, const record *method, uint64_t caller)
{
    for (size_t i = 0; i < method->site_count; i++) {
        if (method->sites[i].kind != EM_VALUE_TARGET || !method->sites[i].total ||
            is_passed_pointer(method, &method->sites[i]))
            continue;
        site at = site_of(method, &method->sites[i]);
        for (size_t k = 0; k < at.count; k++)
            put_sample(writer, callee_location(writer, value_text(&at, k)), caller, CALLS,
                       at.top[k].count);
        if (at.unknown)
            put_sample(writer, callee_location(writer, "(others)"), caller, CALLS, at.unknown);
    }
}

static double *inlined_count_of(pprof_writer *writer, const char *callee)
{
    size_t number = names_number(&writer->inlined, callee);
    if (number == writer->inlined_counts.count)
        PUSH(writer->inlined_counts, 0);
    return &writer->inlined_counts.items[number];
}

/* The callee's work is shared among its copies by their counts. 0 for a call that is not inlined.
 */
static double work_of_copy(pprof_writer *writer, const digest *root, planned_call call,
                           digest *callee)
{
    *callee = (digest){0};
    return call.verdict == EM_VERDICT_INLINED && callee_of(root, call.callee, callee)
               ? (double)callee->work *
                     share_of((double)call.count, *inlined_count_of(writer, call.callee))
               : 0;
}

/* A sample says only which method's code was running, so the time of optimised code is shared among
 * what it inlined by the blocks that each ran. Returns the time that is left for the root. */
static uint64_t put_inlined_time(pprof_writer *writer, const digest *root, uint64_t function)
{
    double work = (double)root->work, optimised_ns = 0;
    digest callee;
    FOR_ROWS (times, root, EM_SECTION_TIME)
        optimised_ns += times.row[0].number ? (double)times.row[1].number : 0;
    FOR_ROWS (rows, root, EM_SECTION_PLAN)
        work += work_of_copy(writer, root, planned_call_of(&rows), &callee);

    uint64_t left_ns = root->time_ns;
    frame frames[MOST_FRAMES] = {{function, 0}};
    size_t known = 1;
    FOR_ROWS (rows, root, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        if (call.verdict != EM_VERDICT_INLINED || !call.depth || call.depth > known ||
            call.depth >= MOST_FRAMES)
            continue;
        double ns = optimised_ns * share_of(work_of_copy(writer, root, call, &callee), work);
        uint64_t own_ns = emi_min((uint64_t)fmin(ns, 0x1p63), left_ns);
        frames[call.depth - 1].line = call.line;
        frames[call.depth] = (frame){put_function(writer, call.callee, callee.file, 0), 0};
        known = call.depth + 1;
        put_sample(writer, put_frames(writer, frames, known), 0, TIME_NS, own_ns);
        left_ns -= own_ns;
    }
    return left_ns;
}

static void put_method(pprof_writer *writer, const record *method)
{
    uint32_t line = first_line_of(method);
    uint64_t function =
        put_function(writer, unique_name(&method->totals), method->totals.file, line);
    uint64_t location = put_location(writer, function, line);
    put_sample(writer, location, 0, ENTRIES, method->totals.entries);
    if (method->totals.time_ns)
        put_sample(writer, location, 0, TIME_NS,
                   put_inlined_time(writer, &method->totals, function));
    put_calls(writer, method, location);

    /* Of the latest run of blocks on one line. It starts as the work that is in no block. */
    uint64_t pending = method->totals.work;
    for (size_t i = 0; i < method->block_count; i++)
        pending = emi_sub_sat(pending, method->blocks[i].count);
    for (size_t i = 0; i < method->block_count; i++) {
        if (method->blocks[i].count && method->blocks[i].line && method->blocks[i].line != line) {
            put_sample(writer, location, 0, WORK, pending);
            line = method->blocks[i].line;
            location = put_location(writer, function, line);
            pending = 0;
        }
        pending = emi_add_sat(pending, method->blocks[i].count);
    }
    put_sample(writer, location, 0, WORK, pending);
}

/* pprof adds values up as signed 64-bit numbers: each type is halved until its total has room. */
static void choose_shifts(pprof_writer *writer, const profile *source)
{
    double totals[VALUE_COUNT] = {0};
    for (size_t i = 0; i < source->methods.count; i++) {
        record method = profile_open(source, i);
        totals[TIME_NS] += (double)method.totals.time_ns;
        totals[ENTRIES] += (double)method.totals.entries;
        double in_blocks = 0;
        for (size_t k = 0; k < method.block_count; k++)
            in_blocks += (double)method.blocks[k].count;
        totals[WORK] += fmax(in_blocks, (double)method.totals.work);
        for (size_t k = 0; k < method.site_count; k++)
            if (method.sites[k].kind == EM_VALUE_TARGET)
                totals[CALLS] += (double)method.sites[k].total;
        em_saved_method_close(method.raw);
    }
    for (int type = 0; type < VALUE_COUNT; type++)
        while (ldexp(totals[type], -writer->shifts[type]) >= 0x1p62)
            writer->shifts[type]++;
}

static void put_header(pprof_writer *writer, const profile *source)
{
    static const char *const type_names[] = {"entries", "calls", "work", "time"};
    Pprof__ValueType types[VALUE_COUNT], *pointers[VALUE_COUNT];
    int64_t comments[VALUE_COUNT];
    Pprof__Profile piece = {
        .n_sample_type = (size_t)writer->types, .sample_type = pointers, .comment = comments};
    put_string(writer, ""); /* must be the first */
    for (int i = 0; i < writer->types; i++) {
        pprof__value_type__init(pointers[i] = &types[i]);
        types[i].type = put_string(writer, type_names[i]);
        types[i].unit = put_string(writer, i == TIME_NS ? "nanoseconds" : "count");
        if (writer->shifts[i])
            comments[piece.n_comment++] = put_string(
                writer, formatted("%s: divided by 2^%d to fit", type_names[i], writer->shifts[i]));
    }
    /* A mapping that has its symbols keeps pprof from looking for a binary. */
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = MAPPING_ID;
    mapping.filename = put_string(writer, "[libem]");
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
    piece.default_sample_type = types[writer->types - 1].type;
    piece.n_mapping = 1;
    piece.mapping = (Pprof__Mapping *[]){&mapping};
    piece.duration_nanos = (int64_t)emi_min(em_saved_duration_ns(source->saved), INT64_MAX);
    put(writer, piece);
}

void write_pprof(const profile *source, FILE *out)
{
    enum { GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };
    pprof_writer writer = {.out = out, .types = source->time_ns > 0 ? VALUE_COUNT : TIME_NS};
    if (deflateInit2(&writer.zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, 0) != Z_OK)
        fail("out of memory");
    choose_shifts(&writer, source);
    put_header(&writer, source);
    for (size_t i = 0; i < source->methods.count; i++) {
        FOR_ROWS (rows, &source->methods.items[i], EM_SECTION_PLAN) {
            planned_call call = planned_call_of(&rows);
            if (call.verdict == EM_VERDICT_INLINED)
                *inlined_count_of(&writer, call.callee) += (double)call.count;
        }
    }
    for (size_t i = 0; i < source->methods.count; i++) {
        record method = profile_open(source, i);
        put_method(&writer, &method);
        em_saved_method_close(method.raw);
    }
    flush(&writer, Z_FINISH);
    deflateEnd(&writer.zip);
    free(writer.packed.items);
    free(writer.callee_locations.items);
    free(writer.inlined_counts.items);
    names_free(&writer.inlined);
    names_free(&writer.strings);
}
