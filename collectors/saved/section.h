/* Packing, checking and merging the sections that <em/sections.h> describes. Packed sections lie
 * end to end in order of name, each as its name and then a block of rows. */
#ifndef EMI_COLLECTORS_SAVED_SECTION_H
#define EMI_COLLECTORS_SAVED_SECTION_H

#include "base/packed.h"

#include <em/sections.h>

/* Gathers rows in any order. Starts as {.fields.allocator = ...}; a lack of memory is sticky. */
typedef struct emi_sections {
    emi_packer fields;
    struct emi_section_row *rows;
    size_t count, capacity;
} emi_sections;

/* `section` is static text, and `row` has a field for each of its columns. Texts are copied. Rows
 * with equal keys are merged. */
void emi_section_add(emi_sections *sections, const char *section, const em_row_field *row);

/* EMI_SECTION_ADD(sections, EM_SECTION_X, {.number = 1}, {.text = name}); the rest is zero. */
#define EMI_SECTION_ADD(sections, section, ...) \
    emi_section_add(sections, section, (const em_row_field[EM_MAX_COLUMNS]){__VA_ARGS__})

/* Packs what was gathered, and starts afresh. */
void emi_sections_pack(emi_sections *sections, emi_packer *out);
void emi_sections_free(emi_sections *sections);

bool emi_sections_valid(emi_span packed);

/* As em_saved_rows(). */
bool emi_sections_find(emi_span packed, const char *section, em_rows *rows);

/* Which list a merge keeps, where both sides have one. */
typedef enum emi_list_choice { EMI_LIST_OURS, EMI_LIST_THEIRS, EMI_LIST_LONGER } emi_list_choice;

/* Packs the sum of `ours` and `weight` times `theirs`. */
void emi_sections_merge(emi_packer *out, emi_span ours, emi_span theirs, uint64_t weight,
                        emi_list_choice choice);

/* Packs `now`, with the sums of `earlier` taken away. A row goes if that leaves all its sums zero.
 */
void emi_sections_subtract(emi_packer *out, emi_span now, emi_span earlier);

#endif
