/* Switching off the entry poll of a busy method, for most of the time that it stays steady.
 *
 * A poll is on for one review in every `weight`, and its rate then stands for them all. That
 * review is picked at random, so that it cannot fall into step with the program, but all methods
 * pick the same one, so that their counts stay in proportion. */
#include "em/watch/watcher.h"

#include <math.h>

bool emi_is_paused_locked(const emi_watch *watch)
{
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        if (code->paused)
            return true;
    return false;
}

/* CPU time is the better clock, since a program that waits for a core or for input makes no calls.
 */
static void pauses_keep_time_locked(emi_watched_code *code)
{
    const emi_watcher *watcher = (const emi_watcher *)code->watch->watcher;
    uint64_t now_ns =
        watcher->running.counter ? watcher->sampled_ns : emi_manager_age_ns(watcher->manager);
    if (code->timed_ns)
        *(code->paused ? &code->off_ns : &code->on_ns) +=
            (double)emi_sub_sat(now_ns, code->timed_ns);
    code->timed_ns = emi_max(now_ns, 1);
}

uint64_t emi_pauses_add_unseen_locked(emi_watched_code *code, uint64_t calls)
{
    static const double fading = 0.25;
    if (!code->switch_word)
        return calls;
    bool timed = code->timed_ns;
    pauses_keep_time_locked(code);
    if (timed && code->on_ns > 0) {
        code->recent_calls = fading * code->recent_calls + (double)calls;
        code->recent_ns = fading * code->recent_ns + code->on_ns;
    }
    double unseen = code->recent_ns > 0 ? code->off_ns * code->recent_calls / code->recent_ns
                                        : (double)calls * (code->weight - 1);
    code->on_ns = code->off_ns = 0;
    return emi_add_sat(calls, (uint64_t)fmin(unseen, 0x1p63));
}

/* A loop's poll counts all the time, so its passes and the calls would not make a fair sample. */
static bool pauses_must_end_locked(const emi_watch *watch)
{
    const emi_watcher *watcher = (const emi_watcher *)watch->watcher;
    return emi_drift_is_urgent(&watch->drift) || watcher->unattended ||
           emi_is_stressed_locked(watcher->manager) || emi_has_loop_passes(watch);
}

/* It grows with the time that the code has run, so that no one review stands for much of that. */
static uint32_t pauses_weight(const emi_watched_code *code, uint64_t review, uint64_t now_ns)
{
    enum { MOST_WEIGHT = 8, LEAST_ROUNDS = 2 };
    static const double least_passes_per_second = 1e5; /* fewer cost nothing to speak of */
    uint64_t age = (now_ns - code->version->installed_ns) / EMI_REVIEW_NS;
    uint32_t weight = 1;
    for (uint32_t next = 2; next <= MOST_WEIGHT; next *= 2)
        if (review % next == 0 && age / next >= LEAST_ROUNDS)
            weight = next;
    return code->watch->pass_rate >= least_passes_per_second ? weight : 1;
}

/* One of each pair of reviews is chosen, then one of each pair of those, and so on. */
static bool pauses_choose(uint64_t review, uint32_t weight)
{
    for (; weight > 1; weight /= 2, review /= 2)
        if ((review ^ emi_mix(review / 2 + 1)) & 1)
            return false;
    return true;
}

/* A weight lasts for a whole round, so that each round has its review. */
void emi_pauses_plan_locked(emi_watch *watch, uint64_t now_ns)
{
    uint64_t review = ((const emi_watcher *)watch->watcher)->reviews;
    watch->weight = 1;
    for (emi_watched_code *code = watch->codes; code; code = code->next) {
        if (!code->switch_word || !code->installed || code->left)
            continue;
        pauses_keep_time_locked(code);
        if (code->loss > 0 || pauses_must_end_locked(watch))
            code->weight = 1;
        else if (review % code->weight == 0)
            code->weight = pauses_weight(code, review, now_ns);
        watch->weight = (uint32_t)emi_max(watch->weight, code->weight);
        emi_watched_code_pause_locked(code, !pauses_choose(review, code->weight));
    }
}
