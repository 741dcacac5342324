/* Saved profiles as the manager sees them: it packs a record for each method, and reads records
 * back. How they are stored and merged is in saved.h, which only the collectors include. */
#ifndef EMI_COLLECTORS_SAVED_RECORDS_H
#define EMI_COLLECTORS_SAVED_RECORDS_H

#include "collectors/collector.h"
#include "collectors/saved/section.h"
#include "collectors/snapshot.h"

#include <em/saved.h>

enum { EMI_SAVED_MAX_PARTS = 64 }; /* of a method */

/* ---- A whole profile. After a failure, it is still valid. ---- */

em_status emi_saved_create(const em_allocator *allocator, em_saved **out);
void emi_saved_clear(em_saved *saved); /* drops every record */

void emi_saved_set_runs(em_saved *saved, uint64_t runs, uint64_t duration_ns);

/* These last until the next change. */
emi_span emi_saved_method(const em_saved *saved, size_t index);
emi_span emi_saved_sections(const em_saved *saved);

em_status emi_saved_add_method(em_saved *saved, emi_span record, uint64_t weight);

/* The same with `suffix` after the method's name. */
em_status emi_saved_add_renamed(em_saved *saved, emi_span record, const char *suffix);

/* The same for a record of earlier runs, whose lists give way to those that `saved` has. */
em_status emi_saved_add_earlier(em_saved *saved, emi_span record);

em_status emi_saved_add_sections(em_saved *saved, emi_span sections, uint64_t weight,
                                 emi_list_choice choice);
em_status emi_saved_add_accesses(em_saved *saved, const em_saved *more, uint64_t weight);

/* ---- A method's record ---- */

/* How every record begins. A subject of the access log has its kind as its group. */
typedef struct emi_record_key {
    const char *group, *name;
    uint32_t checksum;
} emi_record_key;

typedef struct emi_method_record {
    emi_record_key key;
    uint32_t size, tier;
    uint32_t warm_tier; /* that it reached or was waiting for */
    uint64_t runs, hot_runs, hot_at_ns;
    emi_span status; /* how the method ended, and its history */
    size_t part_count;
    emi_span parts; /* and then the sections */
} emi_method_record;

emi_method_record emi_method_record_unpack(emi_span record);

emi_span emi_method_record_sections(const emi_method_record *record);

/* The caller packs `part_count` parts next, and then any sections. */
void emi_method_record_pack(emi_packer *out, const emi_method_record *record);
void emi_status_pack(emi_packer *out, const em_explanation *end, const em_history *history,
                     size_t count);

/* Decodes the busiest part of each type into one snapshot, preferring the edge profile that has
 * `*checksum` if that is given. A named value is the address of its name. NULL without memory. */
em_snapshot *emi_method_record_snapshot(const em_allocator *allocator,
                                        const emi_method_record *record, const uint32_t *checksum);

/* ---- The parts of a record, one for each profile ---- */

typedef struct emi_part_summary {
    em_profile_type type;
    const char *collector;
    const char *file; /* or empty */
    uint32_t checksum;
    emi_snapshot_sizes sizes;
    uint64_t activity; /* entries, backedges and value events together */
} emi_part_summary;

#define EMI_TICKS_PART "ticks" /* in place of a collector's name */

/* Packs a snapshot of `profile`, or if that is NULL, of a method's ticks. Reaches the host's
 * namers; with no `hooks`, every value is packed as an integer. */
void emi_part_pack(emi_packer *out, const em_snapshot *snapshot, const em_profile *profile,
                   const emi_store_hooks *hooks);

/* Adds a row like those of EM_SECTION_RECENT for each site. Reaches the host's namers. */
void emi_gather_top_values(const em_snapshot *snapshot, const emi_store_hooks *hooks,
                           const char *section, emi_sections *sections);

/* Summarises the first of `parts` from its shape, and steps over it. */
emi_part_summary emi_part_next(emi_span *parts);

/* Decodes the first of `parts`, which was packed from the same profile as `like`. NULL without
 * memory. */
em_snapshot *emi_part_snapshot(emi_span parts, const em_snapshot *like);

#endif
