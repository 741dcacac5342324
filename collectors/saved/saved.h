/* The inside of a saved profile. Records stay in memory as they are in the file, which
 * docs/saved-profiles.md describes: that keeps them small, and lets a merge add them up without
 * decoding them. Each is validated as it is read, and trusted from then on. The exception is a
 * view, which is never merged: decoding checks what it reads. */
#ifndef EMI_COLLECTORS_SAVED_SAVED_H
#define EMI_COLLECTORS_SAVED_SAVED_H

#include "collectors/saved/records.h"

enum {
    EMI_SAVED_HEADER_BYTES = 24,
    EMI_SAVED_MAX_RECORDS = 1 << 26, /* of methods, and again of subjects */
    EMI_SAVED_MAX_VALUES = 32,       /* of a site: more than a snapshot's, so merges lose less */
    EMI_SAVED_NAME_BYTES = 4096      /* the room that the host's namers get */
};

#define EMI_SAVED_MAX_BYTES UINT32_MAX

/* ---- Tables of records: table.c ---- */

typedef struct emi_record {
    uint8_t *bytes;
    uint32_t length;
    uint32_t room; /* of its own allocation; 0 if it lies in the file's image */
} emi_record;

typedef struct emi_record_slot {
    uint32_t hash;
    uint32_t number; /* the record's index plus 1; 0 if free */
} emi_record_slot;

typedef struct emi_record_table {
    emi_record *records;
    size_t count, capacity;
    emi_record_slot *slots;
    size_t slot_count; /* a power of two, or 0 */
} emi_record_table;

struct em_saved {
    em_allocator allocator;
    uint64_t runs, duration_ns;
    emi_record_table methods, accesses;
    emi_record sections; /* of the whole profile */
    uint8_t *image;      /* the file, if it came from one and is not a view */
    emi_packer scratch;  /* for the record that is being merged */
};

/* Where a key is in a table, or would go. */
typedef struct emi_record_place {
    emi_record *exact;    /* or NULL */
    emi_record *namesake; /* the first with the same group and name, or NULL */
    size_t slot;
    uint32_t hash;
} emi_record_place;

void emi_record_key_pack(emi_packer *out, emi_record_key key);
em_access_count emi_access_record_unpack(emi_span *record);

static inline emi_record_key emi_record_key_unpack(emi_span *record)
{
    emi_record_key key;
    key.group = emi_unpack_text(record);
    key.name = emi_unpack_text(record);
    key.checksum = emi_unpack_32(record);
    return key;
}

static inline emi_span emi_record_span(const emi_record *record)
{
    return record->bytes ? (emi_span){record->bytes, record->bytes + record->length}
                         : (emi_span){0};
}

/* Makes room for `count` records in all. Places found earlier are then void. */
em_status emi_records_reserve(const em_allocator *allocator, emi_record_table *table, size_t count);
emi_record_place emi_records_find(const emi_record_table *table, emi_record_key key);

/* The same in two steps, with other work between them while memory is fetched. The first returns
 * the second's `hash`. The table has slots. */
uint32_t emi_records_prefetch(const emi_record_table *table, emi_record_key key);
emi_record_place emi_records_find_hashed(const emi_record_table *table, emi_record_key key,
                                         uint32_t hash);

void emi_records_insert(emi_record_table *table, emi_record_place place, emi_record record);

/* Takes over the methods of `from` and the image in which they lie. `saved` has neither. */
void emi_saved_take_methods(em_saved *saved, em_saved *from);

/* Gives `record` a copy of `bytes`, or leaves it as it was. */
em_status emi_record_assign(const em_allocator *allocator, emi_record *record, emi_span bytes);

/* ---- Methods' records: method.c ---- */

bool emi_method_record_valid(emi_span record, bool with_sections);

/* ---- Parts, one for each profile: part.c ---- */

/* Parts of equal shape can be added up, and `counts` is then a plain list of numbers. The file, the
 * lines and the sites' names are apart, in `labels`, since they change when the code does not. */
typedef struct emi_part {
    emi_span shape, labels, counts, values;
    bool brief; /* only its totals and the counts of its blocks are to be measured and decoded */
} emi_part;

__attribute__((always_inline)) static inline emi_part emi_part_unpack(emi_span *parts)
{
    emi_span shape = emi_unpack_block(parts), labels = emi_unpack_block(parts);
    emi_span counts = emi_unpack_block(parts), values = emi_unpack_block(parts);
    return (emi_part){shape, labels, counts, values, .brief = false};
}

/* Summarises a part from its shape, which is quick. `sizes.values` is then only an upper
 * bound, and `activity` is 0. */
void emi_part_measure(const emi_part *part, emi_part_summary *out);

/* False if the part is not valid. */
bool emi_part_summarise(emi_part part, emi_part_summary *out);

/* Fills those arrays of `snapshot` that the part has items for, and raises its totals. `site_names`
 * is NULL, or gets a name for each value site. False if what it read is not valid. */
bool emi_part_decode(const emi_part *part, em_snapshot *snapshot, const char **site_names);

/* ---- One value site: values.c ---- */

typedef struct emi_site_value {
    uint64_t number;  /* or 0 if it has a name */
    const char *name; /* or empty */
    uint64_t count, low, high;
} emi_site_value;

typedef struct emi_site_values {
    uint64_t total;
    size_t count;
    emi_site_value values[2 * EMI_SAVED_MAX_VALUES]; /* by number, then by name */
} emi_site_values;

/* Adds a value's counts in their place, keeping them within the total. There must be room. */
void emi_site_values_put(emi_site_values *site, emi_site_value value);

/* Takes the values of `counts` as numbers. */
void emi_site_values_of(const em_value_counts *counts, emi_site_values *site);

/* Takes away what the same site held earlier. */
void emi_site_values_subtract(emi_site_values *site, const emi_site_values *earlier);

/* Multiplies `more` by `weight`, adds it to `site`, and keeps the most frequent values. */
void emi_site_values_add(emi_site_values *site, emi_site_values *more, uint64_t weight);

/* The same from packed sites to a packed sum, if they list the same values, as a fleet's mostly do.
 * Otherwise it returns false, and has changed nothing. */
bool emi_site_values_add_alike(emi_packer *out, emi_span *site, emi_span *more, uint64_t weight);

void emi_site_values_pack(emi_packer *out, const emi_site_values *site);

/* Fails `in` unless the site is valid. Returns how many of its values have names. */
size_t emi_site_values_unpack(emi_span *in, emi_site_values *site);

/* Sets the counts of `out`, with the most frequent values in `room`. */
void emi_site_values_show(const emi_site_values *site, em_value_counts *out, em_value_count *room);

/* ---- Adding up: merge.c ---- */

em_status emi_saved_add_access(em_saved *saved, const em_access_count *count);

/* Puts the subjects in order of first touch. None can be added afterwards. */
em_status emi_saved_sort_accesses(em_saved *saved);

/* ---- Files: file.c ---- */

/* Gives a number that depends on a regular file's content, from its header; 0 if there is none. */
uint64_t emi_saved_fingerprint(const char *path);

/* Gives the bytes of a file. The caller frees them, even after a failure. */
em_status emi_saved_encode(const em_saved *saved, emi_packer *out);

#endif
