#include "collectors/saved/section.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <assert.h>
#include <stdlib.h>

typedef struct emi_section_row {
    const char *section;
    size_t start, end; /* in `fields` */
    const uint8_t *fields;
} emi_section_row;

static const char *section_columns(const char *section)
{
    const char *colon = strchr(section, ':');
    return colon ? colon + 1 : "";
}

static bool section_is_list(const char *columns)
{
    return *columns == 'n' || *columns == 't';
}

static bool section_name_valid(const char *section)
{
    const char *columns = section_columns(section);
    const char *rest = columns + strspn(columns, "kK");
    rest += strspn(rest, section_is_list(columns) ? "nt" : "+><T");
    return *columns && !*rest && rest - columns <= EM_MAX_COLUMNS;
}

static bool column_is_text(char column)
{
    return column == 'K' || column == 'T' || column == 't';
}

static void row_pack(emi_packer *out, const char *columns, const em_row_field *row)
{
    for (; *columns; columns++, row++) {
        if (column_is_text(*columns))
            emi_pack_text(out, row->text);
        else
            emi_pack_number(out, row->number);
    }
}

/* False at the end, or if the bytes are not a row. */
static bool row_unpack(emi_span *in, const char *columns, em_row_field *row)
{
    if (!in->at || in->at == in->end)
        return false;
    for (; *columns; columns++, row++)
        *row = column_is_text(*columns) ? (em_row_field){.text = emi_unpack_text(in)}
                                        : (em_row_field){.number = emi_unpack_number(in)};
    return in->at;
}

static int row_compare(const char *columns, const em_row_field *a, const em_row_field *b)
{
    int order = 0;
    for (; !order && (*columns == 'k' || *columns == 'K'); columns++, a++, b++)
        order =
            *columns == 'K' ? strcmp(a->text, b->text) : emi_compare_u64(&a->number, &b->number);
    return order;
}

static void row_weigh(const char *columns, em_row_field *row, uint64_t weight)
{
    for (; *columns; columns++, row++)
        if (*columns == '+')
            row->number = emi_mul_sat(row->number, weight);
}

static void row_add(const char *columns, em_row_field *sum, const em_row_field *more)
{
    for (; *columns; columns++, sum++, more++) {
        if (*columns == '+')
            sum->number = emi_add_sat(sum->number, more->number);
        else if (*columns == '>')
            sum->number = emi_max(sum->number, more->number);
        else if (*columns == '<')
            sum->number = emi_min(sum->number, more->number);
        else if (*columns == 'T' && strcmp(sum->text, more->text) < 0)
            sum->text = more->text;
    }
}

/* ---- Writing ---- */

void emi_section_add(emi_sections *sections, const char *section, const em_row_field *row)
{
    assert(section_name_valid(section));
    emi_packer *fields = &sections->fields;
    if (!EMI_RESERVE(fields->allocator, sections->rows, sections->capacity, sections->count + 1)) {
        fields->failed = true;
        return;
    }
    size_t start = fields->length;
    row_pack(fields, section_columns(section), row);
    sections->rows[sections->count++] = (emi_section_row){section, start, fields->length, NULL};
}

static void gathered_unpack(const emi_section_row *gathered, em_row_field *row)
{
    emi_span bytes = {gathered->fields + gathered->start, gathered->fields + gathered->end};
    row_unpack(&bytes, section_columns(gathered->section), row);
}

static int gathered_compare(const void *left, const void *right)
{
    const emi_section_row *a = left, *b = right;
    const char *columns = section_columns(a->section);
    int order = strcmp(a->section, b->section);
    if (order || section_is_list(columns))
        return order ? order : (a->start > b->start) - (a->start < b->start);
    em_row_field ours[EM_MAX_COLUMNS] = {0}, theirs[EM_MAX_COLUMNS] = {0};
    gathered_unpack(a, ours);
    gathered_unpack(b, theirs);
    return row_compare(columns, ours, theirs);
}

/* Packs the section that sorted rows begin with, and returns the first row of the next. */
static const emi_section_row *gathered_pack(emi_packer *out, const emi_section_row *next,
                                            const emi_section_row *end)
{
    const char *section = next->section, *columns = section_columns(section);
    emi_pack_text(out, section);
    size_t start = emi_pack_open(out);
    while (next < end && strcmp(next->section, section) == 0) {
        const emi_section_row *first = next++;
        em_row_field sum[EM_MAX_COLUMNS] = {0}, more[EM_MAX_COLUMNS] = {0};
        gathered_unpack(first, sum);
        for (; next < end && gathered_compare(first, next) == 0; next++) {
            gathered_unpack(next, more);
            row_add(columns, sum, more);
        }
        row_pack(out, columns, sum);
    }
    emi_pack_close(out, start);
    return next;
}

void emi_sections_pack(emi_sections *sections, emi_packer *out)
{
    size_t count = sections->fields.failed ? 0 : sections->count;
    out->failed |= sections->fields.failed;
    for (size_t i = 0; i < count; i++)
        sections->rows[i].fields = sections->fields.bytes;
    if (count) {
        qsort(sections->rows, count, sizeof *sections->rows, gathered_compare);
        for (const emi_section_row *next = sections->rows, *end = next + count; next < end;)
            next = gathered_pack(out, next, end);
    }
    sections->count = sections->fields.length = 0;
    sections->fields.failed = false;
}

void emi_sections_free(emi_sections *sections)
{
    emi_free(sections->fields.allocator, sections->fields.bytes);
    emi_free(sections->fields.allocator, sections->rows);
}

/* ---- Reading ---- */

typedef struct packed_section {
    const char *name; /* NULL past the last */
    emi_span rows;
} packed_section;

static packed_section section_unpack(emi_span *packed)
{
    if (packed->at == packed->end)
        return (packed_section){0};
    const char *name = emi_unpack_text(packed);
    return (packed_section){name, emi_unpack_block(packed)};
}

static bool section_rows_valid(packed_section section)
{
    const char *columns = section_columns(section.name);
    em_row_field rows[2][EM_MAX_COLUMNS];
    size_t count = 0;
    for (; row_unpack(&section.rows, columns, rows[count % 2]); count++)
        if (count && !section_is_list(columns) &&
            row_compare(columns, rows[(count - 1) % 2], rows[count % 2]) >= 0)
            return false;
    return count && section.rows.at;
}

bool emi_sections_valid(emi_span packed)
{
    const char *before = "";
    for (packed_section each; (each = section_unpack(&packed)).name; before = each.name)
        if (strcmp(before, each.name) >= 0 || !section_name_valid(each.name) ||
            !section_rows_valid(each))
            return false;
    return emi_span_done(packed);
}

bool emi_sections_find(emi_span packed, const char *section, em_rows *rows)
{
    packed_section each = section_unpack(&packed);
    while (each.name && strcmp(each.name, section) != 0)
        each = section_unpack(&packed);
    rows->columns = each.name ? section_columns(each.name) : "";
    rows->at = each.rows.at;
    rows->end = each.rows.end;
    return each.name;
}

bool em_rows_next(em_rows *rows)
{
    if (!rows)
        return false;
    emi_span rest = {rows->at, rows->end};
    bool found = row_unpack(&rest, rows->columns, rows->row);
    rows->at = rest.at;
    return found;
}

/* ---- Merging ---- */

static void table_merge(emi_packer *out, const char *columns, emi_span ours, emi_span theirs,
                        uint64_t weight)
{
    em_row_field mine[EM_MAX_COLUMNS], yours[EM_MAX_COLUMNS];
    size_t start = emi_pack_open(out);
    bool has_mine = row_unpack(&ours, columns, mine);
    while (row_unpack(&theirs, columns, yours)) {
        row_weigh(columns, yours, weight);
        for (int order; has_mine && (order = row_compare(columns, mine, yours)) <= 0;) {
            if (order < 0)
                row_pack(out, columns, mine);
            else
                row_add(columns, yours, mine);
            has_mine = row_unpack(&ours, columns, mine);
        }
        row_pack(out, columns, yours);
    }
    for (; has_mine; has_mine = row_unpack(&ours, columns, mine))
        row_pack(out, columns, mine);
    emi_pack_close(out, start);
}

static emi_span list_choose(emi_span ours, emi_span theirs, emi_list_choice choice)
{
    size_t our_bytes = emi_span_length(ours), their_bytes = emi_span_length(theirs);
    if (!ours.at || !theirs.at)
        return ours.at ? ours : theirs;
    if (choice != EMI_LIST_LONGER)
        return choice == EMI_LIST_OURS ? ours : theirs;
    if (our_bytes != their_bytes)
        return our_bytes > their_bytes ? ours : theirs;
    return memcmp(ours.at, theirs.at, our_bytes) > 0 ? ours : theirs;
}

void emi_sections_merge(emi_packer *out, emi_span ours, emi_span theirs, uint64_t weight,
                        emi_list_choice choice)
{
    packed_section mine = section_unpack(&ours), yours = section_unpack(&theirs);
    while (mine.name || yours.name) {
        int order = !mine.name ? 1 : !yours.name ? -1 : strcmp(mine.name, yours.name);
        const char *name = order <= 0 ? mine.name : yours.name, *columns = section_columns(name);
        emi_span our_rows = order <= 0 ? mine.rows : (emi_span){0};
        emi_span their_rows = order >= 0 ? yours.rows : (emi_span){0};
        emi_pack_text(out, name);
        if (section_is_list(columns))
            emi_pack_block(out, list_choose(our_rows, their_rows, choice));
        else
            table_merge(out, columns, our_rows, their_rows, weight);
        if (order <= 0)
            mine = section_unpack(&ours);
        if (order >= 0)
            yours = section_unpack(&theirs);
    }
}

/* Returns whether the row still has anything to say. */
static bool row_subtract(const char *columns, em_row_field *row, const em_row_field *less)
{
    bool says = !strchr(columns, '+');
    for (; *columns; columns++, row++, less++) {
        if (*columns == '+') {
            row->number = emi_sub_sat(row->number, less->number);
            says |= row->number != 0;
        }
    }
    return says;
}

void emi_sections_subtract(emi_packer *out, emi_span now, emi_span earlier)
{
    for (packed_section each; (each = section_unpack(&now)).name;) {
        const char *columns = section_columns(each.name);
        em_rows less;
        emi_sections_find(earlier, each.name, &less);
        bool has_less = em_rows_next(&less);
        size_t before = out->length;
        emi_pack_text(out, each.name);
        size_t start = emi_pack_open(out), empty = out->length;
        for (em_row_field row[EM_MAX_COLUMNS]; row_unpack(&each.rows, columns, row);) {
            while (has_less && row_compare(columns, less.row, row) < 0)
                has_less = em_rows_next(&less);
            if (!has_less || row_compare(columns, less.row, row) != 0 ||
                row_subtract(columns, row, less.row))
                row_pack(out, columns, row);
        }
        if (out->length == empty)
            out->length = before;
        else
            emi_pack_close(out, start);
    }
}
