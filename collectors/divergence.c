#include "collectors/divergence.h"

#include "base/alloc.h"
#include "collectors/snapshot.h"
#include "collectors/store.h"

#include <math.h>

typedef struct divergence_sum {
    double nats, choices, worst;
    emi_divergence result;
} divergence_sum;

/* How often one outcome came, or all those of a choice did, in each profile. */
typedef struct divergence_counts {
    double before, now;
} divergence_counts;

/* No compiler tells a chance of one in a thousand from none, so no surprise counts for more. Half
 * an event is added to the old count, since a small profile cannot rule anything out. */
static void divergence_add(divergence_sum *sum, divergence_counts outcome, divergence_counts all,
                           emi_divergence name)
{
    static const double least_chance = 1e-3, nats_by_chance = 1;
    if (outcome.now <= 0)
        return;
    double before = fmax((outcome.before + 0.5) / (all.before + 1), least_chance);
    double now = outcome.now / all.now;
    double nats = all.before > 0 ? outcome.now * log(now / before) : outcome.now;
    sum->nats += nats - (now < 1 ? nats_by_chance : 0);
    sum->choices += outcome.now;
    if (nats > sum->worst) {
        sum->worst = nats;
        sum->result = name;
        sum->result.share_before = all.before > 0 ? outcome.before / all.before : 0;
        sum->result.share_now = now;
    }
}

typedef struct divergence_branch {
    divergence_counts all;
    uint32_t arms;
} divergence_branch;

/* Without a graph every edge comes from block 0, so the whole method is one choice. */
static void divergence_of_edges(divergence_sum *sum, const em_snapshot *before,
                                const em_snapshot *now)
{
    size_t blocks = emi_max(now->sizes.blocks, 1);
    divergence_branch *branches = emi_new(now->allocator, divergence_branch, blocks);
    for (size_t i = 0; branches && i < now->sizes.edges; i++) {
        divergence_branch *branch = &branches[emi_min(now->edges[i].from, blocks - 1)];
        branch->all.before += (double)before->edges[i].count;
        branch->all.now += (double)now->edges[i].count;
        branch->arms++;
    }
    for (size_t i = 0; branches && i < now->sizes.edges; i++) {
        const divergence_branch *branch = &branches[emi_min(now->edges[i].from, blocks - 1)];
        divergence_counts arm = {(double)before->edges[i].count, (double)now->edges[i].count};
        if (branch->arms > 1)
            divergence_add(sum, arm, branch->all, (emi_divergence){.key = now->edges[i].key});
    }
    emi_free(now->allocator, branches);
}

/* With no edges to go by, trip counts show in the backedges for each entry. */
static void divergence_of_loops(divergence_sum *sum, const em_snapshot *before,
                                const em_snapshot *now)
{
    divergence_counts entries = {(double)before->entries, (double)now->entries};
    divergence_counts loops = {(double)before->backedges, (double)now->backedges};
    divergence_counts all = {entries.before + loops.before, entries.now + loops.now};
    if (loops.before + loops.now <= 0)
        return;
    divergence_add(sum, loops, all, (emi_divergence){.choice = EMI_CHOICE_LOOPS});
    double worst = sum->worst;
    divergence_add(sum, entries, all, (emi_divergence){.choice = EMI_CHOICE_LOOPS});
    if (sum->worst > worst) {
        sum->result.share_before = 1 - sum->result.share_before;
        sum->result.share_now = 1 - sum->result.share_now;
    }
}

static double divergence_value_count(const em_value_counts *site, uint64_t value)
{
    for (size_t i = 0; i < site->count; i++)
        if (site->top[i].value == value)
            return (double)site->top[i].count;
    return 0;
}

/* Only a value that is worth a guard in either profile is an outcome of its own. */
static void divergence_of_values(divergence_sum *sum, const em_value_counts *before,
                                 const em_value_counts *now)
{
    divergence_counts all = {(double)before->total, (double)now->total}, rest = all;
    emi_divergence name = {.choice = EMI_CHOICE_VALUE, .key = now->key, .kind = now->kind};
    size_t old_guards = em_advise_guards(before), new_guards = em_advise_guards(now);
    for (size_t i = 0; i < old_guards + new_guards; i++) {
        name.value = i < old_guards ? before->top[i].value : now->top[i - old_guards].value;
        bool again = false;
        for (size_t k = 0; i >= old_guards && k < old_guards; k++)
            again |= before->top[k].value == name.value;
        if (again)
            continue;
        divergence_counts outcome = {divergence_value_count(before, name.value),
                                     divergence_value_count(now, name.value)};
        divergence_add(sum, outcome, all, name);
        rest.before = fmax(rest.before - outcome.before, 0);
        rest.now = fmax(rest.now - outcome.now, 0);
    }
    double worst = sum->worst;
    name.value = now->count ? now->top[0].value : 0;
    divergence_add(sum, rest, all, name);
    if (sum->worst > worst) { /* the rest has no name, so the old favourite's fall is told */
        sum->result.value = before->count ? before->top[0].value : name.value;
        sum->result.share_before =
            divergence_value_count(before, sum->result.value) / fmax(all.before, 1);
        sum->result.share_now = divergence_value_count(now, sum->result.value) / all.now;
    }
}

static emi_divergence divergence_result(divergence_sum *sum)
{
    sum->result.loss = sum->nats > 0 ? sum->nats / sum->choices : 0;
    return sum->result;
}

emi_divergence emi_snapshot_divergence(emi_store *store, const em_snapshot *before,
                                       const em_snapshot *now)
{
    divergence_sum sum = {0};
    if (!before || !now || before->checksum != now->checksum ||
        before->sizes.edges != now->sizes.edges)
        return sum.result;
    divergence_of_edges(&sum, before, now);
    /* Backedges may be another tier's, and so many more than the edges that they would hide them.
     */
    divergence_sum loops = {0};
    if (!now->sizes.blocks)
        divergence_of_loops(now->sizes.edges ? &loops : &sum, before, now);
    emi_mutex_lock(&store->lock); /* a garbage collector may be moving the values */
    for (size_t i = 0;
         before->sizes.value_sites == now->sizes.value_sites && i < now->sizes.value_sites; i++)
        divergence_of_values(&sum, &before->value_sites[i], &now->value_sites[i]);
    emi_mutex_unlock(&store->lock);
    emi_divergence most = divergence_result(&sum), of_loops = divergence_result(&loops);
    return of_loops.loss > most.loss ? of_loops : most;
}

emi_divergence emi_snapshot_newcomer(emi_store *store, const em_snapshot *before,
                                     const em_snapshot *now, uint32_t site)
{
    const em_value_counts *old = em_snapshot_value(before, site),
                          *new = em_snapshot_value(now, site);
    emi_divergence most = {0};
    EMI_LOCKED(&store->lock);
    for (size_t i = 0; old && new && i < new->count; i++) {
        uint64_t value = new->top[i].value;
        emi_divergence each = {.choice = EMI_CHOICE_VALUE,
                               .key = site,
                               .kind = new->kind,
                               .value = value,
                               .share_before =
                                   divergence_value_count(old, value) / fmax((double)old->total, 1),
                               .share_now = (double)new->top[i].count / (double)new->total};
        if (each.share_now - each.share_before > most.share_now - most.share_before)
            most = each;
    }
    return most;
}

double emi_snapshot_events(const em_snapshot *snapshot)
{
    if (!snapshot)
        return 0;
    double events = (double)snapshot->entries;
    if (!snapshot->sizes.edges)
        events += (double)snapshot->backedges;
    for (size_t i = 0; i < snapshot->sizes.edges; i++)
        events += (double)snapshot->edges[i].count;
    return events;
}

double emi_snapshot_iterations(const em_snapshot *snapshot)
{
    size_t count;
    const em_site_count *sites = em_snapshot_sites(snapshot, &count);
    double sum = count ? 0 : (double)em_snapshot_backedges(snapshot);
    for (size_t i = 0; i < count; i++)
        sum += (double)sites[i].count;
    return sum;
}
