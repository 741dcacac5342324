/* A method's record, and the decoded form that readers get. */
#include "base/call.h"
#include "collectors/saved/saved.h"

#include "base/alloc.h"
#include "base/error.h"

enum { PART_TYPES = EM_PROFILE_VALUE };

/* Files hold these numbers, so a change to any of them needs a new version of the format. */
_Static_assert(EM_PROFILE_ENTRY_BACKEDGE == 1 && EM_PROFILE_EDGE == 2 && EM_PROFILE_VALUE == 3,
               "a saved part's type");
_Static_assert(EM_VALUE_INTEGER == 0 && EM_VALUE_TARGET == 1 && EM_VALUE_OBJECT == 2,
               "a saved site's kind");
_Static_assert(EM_STATE_COUNTING == 0 && EM_STATE_BACKING_OFF == 1 && EM_STATE_QUEUED == 2 &&
                   EM_STATE_COMPILING == 3 && EM_STATE_FINAL == 4 && EM_STATE_BLOCKED == 5 &&
                   EM_STATE_UNLOADED == 6,
               "a saved method's state");
_Static_assert(EM_HISTORY_COMPILED == 0 && EM_HISTORY_FAILED == 1 && EM_HISTORY_INVALIDATED == 2,
               "a saved event's kind");
_Static_assert(EM_MAX_HISTORY == 16 && sizeof((em_history *)0)->reason == 72 &&
                   EM_MAX_KEYS == 1 << 24,
               "the limits of a saved method");

typedef struct opened_method {
    em_saved_method shown; /* first, so that its address is ours */
    const em_allocator *allocator;
    emi_span record, sections;
    const char **site_names; /* of the snapshot's value sites; they follow the history */
    em_history history[];
} opened_method;

emi_method_record emi_method_record_unpack(emi_span record)
{
    /* Filling a struct field by field and then copying it out stalls on each field's store. */
    emi_record_key key = emi_record_key_unpack(&record);
    uint32_t size = emi_unpack_32(&record);
    uint32_t tier = emi_unpack_at_most(&record, UINT8_MAX);
    uint32_t warm_tier = emi_unpack_at_most(&record, UINT8_MAX);
    uint64_t runs = emi_unpack_number(&record);
    uint64_t hot_runs = emi_unpack_number(&record);
    uint64_t hot_at_ns = emi_unpack_number(&record);
    emi_span status = emi_unpack_block(&record);
    size_t part_count = emi_unpack_at_most(&record, EMI_SAVED_MAX_PARTS);
    return (emi_method_record){key,      size,      tier,   warm_tier,  runs,
                               hot_runs, hot_at_ns, status, part_count, record};
}

emi_span emi_method_record_sections(const emi_method_record *record)
{
    emi_span rest = record->parts;
    for (size_t i = 0; i < record->part_count; i++)
        emi_part_unpack(&rest);
    return rest;
}

void emi_method_record_pack(emi_packer *out, const emi_method_record *record)
{
    emi_record_key_pack(out, record->key);
    emi_pack_number(out, record->size);
    emi_pack_number(out, record->tier);
    emi_pack_number(out, record->warm_tier);
    emi_pack_number(out, record->runs);
    emi_pack_number(out, record->hot_runs);
    emi_pack_number(out, record->hot_at_ns);
    emi_pack_block(out, record->status);
    emi_pack_number(out, record->part_count);
}

void emi_status_pack(emi_packer *out, const em_explanation *end, const em_history *history,
                     size_t count)
{
    emi_pack_number(out, end->state);
    emi_pack_number(out, end->due_entries);
    emi_pack_number(out, end->due_backedges);
    emi_pack_text(out, end->state == EM_STATE_BLOCKED ? end->text : NULL);
    emi_pack_number(out, count);
    for (const em_history *event = history; event < history + count; event++) {
        emi_pack_number(out, event->kind);
        emi_pack_number(out, event->tier);
        emi_pack_number(out, (uint32_t)(event->site + 1)); /* none is 0 */
        emi_pack_number(out, event->time_ns);
        emi_pack_number(out, event->waited_ns);
        emi_pack_number(out, event->compile_ns);
        emi_pack_number(out, event->entries);
        emi_pack_number(out, event->backedges);
        emi_pack_text(out, event->reason);
    }
}

/* `history` has room for EM_MAX_HISTORY. */
static bool status_unpack(emi_span status, em_saved_method *method, em_history *history)
{
    method->state = (em_method_state)emi_unpack_at_most(&status, EM_STATE_UNLOADED);
    method->due_entries = emi_unpack_number(&status);
    method->due_backedges = emi_unpack_number(&status);
    method->obstacle = emi_unpack_text(&status);
    method->history_count = emi_unpack_at_most(&status, EM_MAX_HISTORY);
    for (em_history *event = history; event < history + method->history_count; event++) {
        event->kind = (em_history_kind)emi_unpack_at_most(&status, EM_HISTORY_INVALIDATED);
        event->tier = emi_unpack_at_most(&status, UINT8_MAX);
        event->site = emi_unpack_32(&status) - 1;
        event->time_ns = emi_unpack_number(&status);
        event->waited_ns = emi_unpack_number(&status);
        event->compile_ns = emi_unpack_number(&status);
        event->entries = emi_unpack_number(&status);
        event->backedges = emi_unpack_number(&status);
        const char *reason = emi_unpack_text(&status);
        emi_span_require(&status, strlen(reason) < sizeof event->reason);
        strncpy(event->reason, status.at ? reason : "", sizeof event->reason - 1);
        event->reason[sizeof event->reason - 1] = '\0';
    }
    return emi_span_done(status);
}

bool emi_method_record_valid(emi_span record, bool with_sections)
{
    emi_method_record method = emi_method_record_unpack(record);
    emi_part_summary summary;
    for (size_t i = 0; i < method.part_count; i++)
        if (!emi_part_summarise(emi_part_unpack(&method.parts), &summary))
            return false;
    em_saved_method shown;
    em_history history[EM_MAX_HISTORY];
    return (with_sections ? emi_sections_valid(method.parts) : emi_span_done(method.parts)) &&
           method.hot_runs <= method.runs && status_unpack(method.status, &shown, history);
}

typedef struct chosen_part {
    emi_part part;
    emi_part_summary summary;
    bool preferred;
} chosen_part;

/* Parts are measured in place, since copying a struct that was just filled stalls on its stores. */
typedef struct part_choice {
    chosen_part *of_type[PART_TYPES + 1]; /* NULL if there is none */
    chosen_part room[PART_TYPES + 1];
} part_choice;

static bool part_is_better(const chosen_part *next, const chosen_part *best)
{
    if (next->preferred != best->preferred)
        return next->preferred;
    emi_part_summary ours, theirs;
    return emi_part_summarise(next->part, &ours) && emi_part_summarise(best->part, &theirs) &&
           ours.activity > theirs.activity;
}

/* Picks the busiest part of each type, and returns the sections that follow the parts. */
static emi_span parts_choose(const emi_method_record *record, const uint32_t *checksum,
                             unsigned wanted, part_choice *chosen)
{
    memset(chosen->of_type, 0, sizeof chosen->of_type);
    emi_span parts = record->parts;
    chosen_part *next = chosen->room, *unused = next + 1;
    for (size_t i = 0; i < record->part_count; i++) {
        next->part = emi_part_unpack(&parts);
        emi_span shape = next->part.shape;
        uint64_t type = emi_unpack_number(&shape);
        next->part.brief = (type == EM_PROFILE_EDGE && !(wanted & EM_SAVED_EDGES)) ||
                           (type == EM_PROFILE_VALUE && !(wanted & EM_SAVED_VALUES));
        emi_part_measure(&next->part, &next->summary);
        next->preferred = checksum && next->summary.checksum == *checksum;
        chosen_part *best = chosen->of_type[next->summary.type];
        if (!best || part_is_better(next, best)) {
            chosen->of_type[next->summary.type] = next;
            next = best ? best : unused++;
        }
    }
    return parts;
}

static const emi_snapshot_sizes *parts_sizes(const part_choice *chosen, em_profile_type type)
{
    static const emi_snapshot_sizes none;
    return chosen->of_type[type] ? &chosen->of_type[type]->summary.sizes : &none;
}

static em_snapshot *parts_decode(const em_allocator *allocator, const part_choice *chosen,
                                 const char **site_names, bool *valid)
{
    const emi_snapshot_sizes *edges = parts_sizes(chosen, EM_PROFILE_EDGE);
    const emi_snapshot_sizes *values = parts_sizes(chosen, EM_PROFILE_VALUE);
    size_t sites =
        edges->sites ? edges->sites : parts_sizes(chosen, EM_PROFILE_ENTRY_BACKEDGE)->sites;
    em_snapshot *snapshot = emi_snapshot_new(
        allocator, (emi_snapshot_sizes){edges->edges, edges->blocks, sites, values->value_sites,
                                        values->values, edges->file});
    for (size_t type = 1; snapshot && type <= PART_TYPES; type++)
        if (chosen->of_type[type])
            *valid &= emi_part_decode(&chosen->of_type[type]->part, snapshot, site_names);
    return snapshot;
}

em_snapshot *emi_method_record_snapshot(const em_allocator *allocator,
                                        const emi_method_record *record, const uint32_t *checksum)
{
    part_choice chosen;
    parts_choose(record, checksum, EM_SAVED_EDGES | EM_SAVED_VALUES, &chosen);
    return parts_decode(allocator, &chosen, NULL, &(bool){true});
}

em_status em_saved_method_open_some(const em_saved *saved, size_t index, unsigned wanted,
                                    em_saved_method **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!saved || !out)
        return emi_fail_null();
    if (index >= saved->methods.count)
        return emi_fail(EM_ERR_ARGUMENT, "no method %zu: the saved profile has %zu", index,
                        saved->methods.count);
    emi_span bytes = emi_record_span(&saved->methods.records[index]);
    emi_method_record record = emi_method_record_unpack(bytes);
    part_choice chosen;
    emi_span sections = parts_choose(&record, NULL, wanted, &chosen);
    const chosen_part *edges = chosen.of_type[EM_PROFILE_EDGE];
    size_t sites = parts_sizes(&chosen, EM_PROFILE_VALUE)->value_sites;
    em_saved_method shown = {.module = record.key.group,
                             .name = record.key.name,
                             .file = edges && *edges->summary.file ? edges->summary.file : NULL,
                             .size = record.size,
                             .checksum = record.key.checksum,
                             .tier = record.tier,
                             .runs = record.runs,
                             .hot_runs = record.hot_runs,
                             .hot_at_ns = record.hot_at_ns,
                             .part_count = record.part_count};
    em_history history[EM_MAX_HISTORY];
    bool valid = status_unpack(record.status, &shown, history) && record.parts.at &&
                 record.hot_runs <= record.runs;
    size_t history_bytes = shown.history_count * sizeof *history;
    opened_method *method =
        emi_alloc(&saved->allocator, 1, sizeof *method + history_bytes + sites * sizeof(char *));
    if (!method)
        return EM_ERR_MEMORY;
    shown.history = history_bytes ? memcpy(method->history, history, history_bytes) : NULL;
    method->site_names = (const char **)(method->history + shown.history_count);
    shown.snapshot = parts_decode(&saved->allocator, &chosen, method->site_names, &valid);
    method->shown = shown;
    method->allocator = &saved->allocator;
    method->record = bytes;
    method->sections = sections;
    if (!shown.snapshot || !valid) {
        em_saved_method_close(&method->shown);
        return shown.snapshot ? emi_fail(EM_ERR_FORMAT, "malformed: method %zu is not valid", index)
                              : EM_ERR_MEMORY;
    }
    *out = &method->shown;
    return EM_OK;
}

em_status em_saved_method_open(const em_saved *saved, size_t index, em_saved_method **out)
{
    return em_saved_method_open_some(saved, index, EM_SAVED_EDGES | EM_SAVED_VALUES, out);
}

void em_saved_method_close(em_saved_method *method)
{
    EMI_CALL;
    opened_method *opened = (opened_method *)method;
    if (!opened)
        return;
    em_snapshot_release((em_snapshot *)method->snapshot);
    emi_free(opened->allocator, opened);
}

em_status em_saved_part_take(const em_saved_method *method, size_t index, em_saved_part *out)
{
    EMI_CALL;
    if (!method || !out)
        return emi_fail_null();
    if (index >= method->part_count)
        return emi_fail(EM_ERR_ARGUMENT, "no part %zu: %s has %zu", index, method->name,
                        method->part_count);
    const opened_method *opened = (const opened_method *)method;
    emi_span parts = emi_method_record_unpack(opened->record).parts;
    for (size_t i = 0; i < index; i++)
        emi_part_unpack(&parts);
    emi_part part = emi_part_unpack(&parts);
    emi_part_summary summary;
    emi_part_measure(&part, &summary);
    *out = (em_saved_part){summary.collector, summary.type,
                           emi_snapshot_new(opened->allocator, summary.sizes)};
    if (!out->snapshot)
        return EM_ERR_MEMORY;
    if (emi_part_decode(&part, out->snapshot, NULL))
        return EM_OK;
    em_snapshot_release(out->snapshot);
    out->snapshot = NULL;
    return emi_fail(EM_ERR_FORMAT, "malformed: part %zu of %s is not valid", index, method->name);
}

const char *em_saved_symbol(const em_saved_method *method, uint64_t value)
{
    if (!method)
        return NULL;
    emi_span record = ((const opened_method *)method)->record;
    uint64_t offset = value - (uintptr_t)record.at;
    bool inside = offset < emi_span_length(record) &&
                  memchr(record.at + offset, 0, emi_span_length(record) - offset);
    return inside ? (const char *)record.at + offset : NULL;
}

const char *em_saved_site_name(const em_saved_method *method, uint32_t key)
{
    const em_value_counts *site = method ? em_snapshot_value(method->snapshot, key) : NULL;
    if (!site)
        return NULL;
    const opened_method *opened = (const opened_method *)method;
    const char *name = opened->site_names[site - method->snapshot->value_sites];
    return *name ? name : NULL;
}

bool em_saved_method_rows(const em_saved_method *method, const char *section, em_rows *rows)
{
    emi_span sections =
        method && section ? ((const opened_method *)method)->sections : (emi_span){0};
    return rows && emi_sections_find(sections, section, rows);
}

bool em_saved_rows(const em_saved *saved, size_t index, const char *section, em_rows *rows)
{
    emi_span sections = {0};
    if (section && saved && index == EM_SAVED_WHOLE) {
        sections = emi_record_span(&saved->sections);
    } else if (section && saved && index < saved->methods.count) {
        emi_method_record record =
            emi_method_record_unpack(emi_record_span(&saved->methods.records[index]));
        sections = emi_method_record_sections(&record);
    }
    return rows && emi_sections_find(sections, section, rows);
}
