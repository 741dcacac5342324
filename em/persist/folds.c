#include "em/persist/folds.h"
#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "em/registry.h"

#include <stdlib.h>

typedef struct folds_walk {
    const em_allocator *allocator;
    const emi_inheritance *inheritance;
    emi_folds *all;
    em_status status;
} folds_walk;

static em_status folds_add(const folds_walk *walk, const em_profile *profile)
{
    size_t count;
    const em_fold *folds = emi_profile_folds(profile, &count);
    if (!count)
        return EM_OK;
    emi_folds *all = walk->all;
    emi_folded_calls *items =
        emi_grow(walk->allocator, all->items, &all->capacity, all->count + count, sizeof *items);
    if (!items)
        return EM_ERR_MEMORY;
    all->items = items;
    em_snapshot *counts;
    EMI_TRY(emi_own_snapshot(walk->inheritance, profile, &counts));
    const em_block_count *blocks = em_snapshot_blocks(counts, NULL);
    for (size_t i = 0; i < count; i++)
        if (blocks[folds[i].block].count)
            items[all->count++] = (emi_folded_calls){folds[i].callee, blocks[folds[i].block].count,
                                                     em_snapshot_is_estimated(counts)};
    em_snapshot_release(counts);
    return EM_OK;
}

static bool folds_visit(void *context, em_method *method)
{
    folds_walk *walk = context;
    for (const em_profile *each = emi_profile_first(method); each && walk->status == EM_OK;
         each = emi_profile_next(each))
        walk->status = folds_add(walk, each);
    return walk->status == EM_OK;
}

static int folds_compare(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const emi_folded_calls *)a)->callee;
    uintptr_t second = (uintptr_t)((const emi_folded_calls *)b)->callee;
    return (first > second) - (first < second);
}

em_status emi_folds_gather(em_manager *manager, const emi_inheritance *inheritance, emi_folds *out)
{
    folds_walk walk = {&manager->allocator, inheritance, out, EM_OK};
    EMI_TRY(emi_method_each(manager, true, folds_visit, &walk));
    if (walk.status != EM_OK || !out->count)
        return walk.status;
    qsort(out->items, out->count, sizeof *out->items, folds_compare);
    emi_folded_calls *last = out->items;
    for (const emi_folded_calls *each = last + 1; each < out->items + out->count; each++) {
        if (each->callee == last->callee) {
            last->calls = emi_add_sat(last->calls, each->calls);
            last->estimated |= each->estimated;
        } else {
            *++last = *each;
        }
    }
    out->count = (size_t)(last - out->items) + 1;
    return EM_OK;
}

emi_folded_calls emi_folds_of(const emi_folds *folds, const em_method *callee)
{
    emi_folded_calls none = {.callee = callee};
    const emi_folded_calls *found =
        folds->count ? bsearch(&none, folds->items, folds->count, sizeof none, folds_compare)
                     : NULL;
    return found ? *found : none;
}
