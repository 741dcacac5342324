/* How far one profile of a method is from another. */
#ifndef EMI_COLLECTORS_DIVERGENCE_H
#define EMI_COLLECTORS_DIVERGENCE_H

#include "collectors/collector.h"

typedef enum emi_choice { EMI_CHOICE_EDGE, EMI_CHOICE_LOOPS, EMI_CHOICE_VALUE } emi_choice;

/* Branches and value sites are choices. `loss` is the relative entropy of the new profile from the
 * old, in nats for each choice that the new one made, less what chance explains. It is 0 if the old
 * profile predicts the new as well as any could, and 1 or more if it is of no use. */
typedef struct emi_divergence {
    double loss;

    /* The outcome that added most to it: an edge, the backedges, or one value of a site. */
    emi_choice choice;
    uint32_t key;
    em_value_kind kind;
    uint64_t value;
    double share_before, share_now;
} emi_divergence;

/* Profiles of different bodies, and a NULL one, have no loss. It takes the store's lock. */
emi_divergence emi_snapshot_divergence(emi_store *store, const em_snapshot *before,
                                       const em_snapshot *now);

/* Names the value whose share of one site has grown most, and has no loss. Its `share_now` is 0 if
 * there is none. It takes the store's lock. */
emi_divergence emi_snapshot_newcomer(emi_store *store, const em_snapshot *before,
                                     const em_snapshot *now, uint32_t site);

/* The probes that ran to count all this, near enough. */
double emi_snapshot_events(const em_snapshot *snapshot);
double emi_snapshot_iterations(const em_snapshot *snapshot); /* of all its loops */

#endif
