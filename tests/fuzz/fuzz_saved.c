/* Fuzzes the reader of saved profiles. What it accepts must decode, write back byte for byte, and
 * merge into something that it accepts again. */
#include "base/alloc.h"
#include "base/crc.h"
#include "collectors/saved/saved.h"
#include "tests/support/check.h"

static void inspect_snapshot(const em_saved_method *method, const em_snapshot *snapshot)
{
    size_t blocks, count;
    em_snapshot_blocks(snapshot, &blocks);
    const em_edge_count *edge;
    em_snapshot_edges(snapshot, em_snapshot_checksum(snapshot), &edge, &count);
    for (; count--; edge++) {
        CHECK(em_snapshot_edge(snapshot, edge->key) == edge && edge->count >= edge->measured);
        CHECK(!blocks || (edge->from < blocks && (edge->to < blocks || edge->to == EM_FLOW_EXIT)));
    }
    for (const em_value_counts *site = em_snapshot_values(snapshot, &count); count--; site++) {
        CHECK(em_snapshot_value(snapshot, site->key) == site && site->count <= EM_MAX_VALUES);
        em_saved_site_name(method, site->key);
        for (const em_value_count *top = site->top; top < site->top + site->count; top++) {
            CHECK(top->low <= top->count && top->count <= top->high && top->high <= site->total);
            CHECK(site->kind == EM_VALUE_INTEGER || *em_saved_symbol(method, top->value));
        }
    }
}

/* Every row of every section can be read through the public calls, and ends where the section does.
 */
static void inspect_sections(const em_saved *saved, size_t index, emi_span sections)
{
    while (sections.at != sections.end) {
        const char *name = emi_unpack_text(&sections);
        emi_span block = emi_unpack_block(&sections);
        em_rows rows;
        CHECK(em_saved_rows(saved, index, name, &rows) && em_rows_next(&rows));
        while (em_rows_next(&rows)) {
        }
        CHECK(rows.at == block.end);
    }
}

static void inspect(const em_saved *saved)
{
    inspect_sections(saved, EM_SAVED_WHOLE, emi_record_span(&saved->sections));
    for (size_t i = 0, found; i < em_saved_method_count(saved); i++) {
        em_saved_method *method;
        CHECK_OK(em_saved_method_open(saved, i, &method));
        CHECK(em_saved_find(saved, method->module, method->name, method->checksum, &found));
        CHECK_EQ(found, i);
        inspect_snapshot(method, method->snapshot);
        emi_method_record record =
            emi_method_record_unpack(emi_record_span(&saved->methods.records[i]));
        inspect_sections(saved, i, emi_method_record_sections(&record));
        for (size_t k = 0; k < method->part_count; k++) {
            em_saved_part part;
            CHECK_OK(em_saved_part_take(method, k, &part));
            inspect_snapshot(method, part.snapshot);
            em_snapshot_release(part.snapshot);
        }
        em_saved_method_close(method);
    }
}

/* Gives every record one key, so that different ones are added together. */
static void merge_records(const em_saved *saved)
{
    em_saved *sum, *again;
    CHECK_OK(emi_saved_create(NULL, &sum));
    emi_packer bytes = {.allocator = &saved->allocator};
    for (size_t i = 0; i < 2 * saved->methods.count; i++) {
        emi_span rest = emi_record_span(&saved->methods.records[i / 2]);
        emi_record_key_unpack(&rest);
        bytes.length = 0;
        emi_record_key_pack(&bytes, (emi_record_key){"", "all", 0});
        emi_pack_bytes(&bytes, rest.at, emi_span_length(rest));
        em_status status =
            emi_saved_add_method(sum, emi_packed(&bytes), i % 2 && saved->runs ? saved->runs : 1);
        CHECK(status == EM_OK || status == EM_ERR_LIMIT);
    }
    for (uint64_t weight = 1; weight < 3; weight++)
        CHECK_OK(emi_saved_add_sections(sum, emi_record_span(&saved->sections), weight,
                                        EMI_LIST_LONGER));
    bytes.length = 0;
    CHECK_OK(emi_saved_encode(sum, &bytes));
    CHECK_OK(em_saved_decode(NULL, bytes.bytes, bytes.length, &again));
    inspect(again);
    emi_free(bytes.allocator, bytes.bytes);
    em_saved_destroy(again);
    em_saved_destroy(sum);
}

/* A view opens whatever is valid, and what it opens of the rest is sound. */
static void try_view(const uint8_t *file, size_t size, bool valid)
{
    em_saved *view;
    CHECK(em_saved_view(NULL, file, size, &view) == EM_OK || !valid);
    for (size_t i = 0; i < 4 * em_saved_method_count(view); i++) {
        em_saved_method *method;
        CHECK(em_saved_method_open_some(view, i / 4, i % 4, &method) == EM_OK || !valid);
        if (!method)
            continue;
        inspect_snapshot(method, method->snapshot);
        for (size_t k = 0; k < method->part_count; k++) {
            em_saved_part part;
            CHECK(em_saved_part_take(method, k, &part) == EM_OK || !valid);
            inspect_snapshot(method, part.snapshot);
            em_snapshot_release(part.snapshot);
        }
        em_rows rows;
        for (em_saved_rows(view, i / 4, EM_SECTION_LOOPS, &rows); em_rows_next(&rows);) {
        }
        em_saved_method_close(method);
    }
    em_saved_destroy(view);
}

static void try_file(const uint8_t *file, size_t size)
{
    em_saved *saved;
    bool valid = em_saved_decode(NULL, file, size, &saved) == EM_OK;
    try_view(file, size, valid);
    if (!valid)
        return;
    inspect(saved);
    merge_records(saved);
    emi_packer copy = {.allocator = &saved->allocator};
    CHECK_OK(emi_saved_encode(saved, &copy));
    copy.bytes[8] = file[8]; /* it is written as the latest version */
    CHECK(emi_span_equal(emi_packed(&copy), (emi_span){file, file + size}));
    emi_free(copy.allocator, copy.bytes);
    em_saved_destroy(saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_file(data, size);
    uint8_t *file = size < EMI_SAVED_HEADER_BYTES ? NULL : malloc(size);
    if (!file)
        return 0;
    /* No mutation would keep the checksum and the length right. */
    uint32_t crc = emi_crc32(0, data + EMI_SAVED_HEADER_BYTES, size - EMI_SAVED_HEADER_BYTES);
    memcpy(file, data, size);
    memcpy(file + 12, &crc, sizeof crc);
    memcpy(file + 16, &(uint64_t){size}, sizeof(uint64_t));
    try_file(file, size);
    free(file);
    return 0;
}
