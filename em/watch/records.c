#include "em/watch/watcher.h"

void emi_watch_wake(emi_watch *watch)
{
    if (atomic_load_explicit(&watch->awake, memory_order_relaxed) ||
        atomic_exchange(&watch->awake, true))
        return;
    em_manager *manager = emi_manager_of(watch->method);
    emi_watch *first = manager->woken_watches;
    do
        watch->next_woken = first;
    while (!atomic_compare_exchange_weak(&manager->woken_watches, &first, watch));
}

void emi_watches_push_locked(em_manager *manager, emi_watch *watch)
{
    DL_APPEND(manager->active_watches, watch);
}

emi_watch *emi_watches_pop_locked(em_manager *manager)
{
    emi_watch *watch = manager->active_watches;
    DL_DELETE(manager->active_watches, watch);
    return watch;
}

void emi_watches_gather_locked(em_manager *manager)
{
    for (emi_watch *watch = atomic_exchange(&manager->woken_watches, NULL); watch;
         watch = watch->next_woken) {
        watch->active = true;
        emi_watches_push_locked(manager, watch);
    }
}

void emi_watched_code_recheck(emi_watched_code *code)
{
    for (emi_poll *probe = code->probes; probe; probe = probe->next)
        emi_bare_withdraw(&probe->bare);
}

/* A word that holds neither value is left alone, since a debugger may have put a breakpoint there.
 */
void emi_watched_code_pause_locked(emi_watched_code *code, bool paused)
{
    uint64_t from = paused ? code->word_on : code->word_off;
    uint64_t to = paused ? code->word_off : code->word_on;
    if (code->watch->method->unloaded)
        code->paused = false;
    else if (paused != code->paused &&
             __atomic_compare_exchange_n(code->switch_word, &from, to, false, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED))
        code->paused = paused;
}

static void records_leave_locked(emi_watched_code *code)
{
    emi_watched_code_pause_locked(code, false);
    code->paused = false;
    code->left = true;
    code->watch->mixed |= !code->version->replaced;
    emi_watched_code_recheck(code);
}

/* Without memory, a saved profile leaves these counts out. */
static void records_remember_guard_locked(emi_watch *watch, const emi_poll *guard)
{
    emi_past_guard *past;
    LL_SEARCH_SCALAR(watch->past_guards, past, site, guard->site);
    if (!past) {
        past = emi_new(&emi_manager_of(watch->method)->allocator, emi_past_guard, 1);
        if (!past)
            return;
        past->site = guard->site;
        LL_PREPEND(watch->past_guards, past);
    }
    past->misses = emi_add_sat(past->misses, guard->total);
    past->tries += guard->all_tries;
    past->expected_misses += guard->expected * guard->all_tries;
}

static void records_free_code_locked(emi_watched_code *code)
{
    em_manager *manager = emi_manager_of(code->watch->method);
    for (emi_poll *probe; (probe = code->probes);) {
        code->probes = probe->next;
        if (probe->is_guard && probe->total)
            records_remember_guard_locked(code->watch, probe);
        emi_bare_free(manager->store, &probe->bare);
        emi_free(&manager->allocator, probe);
    }
    code->version->watched = NULL;
    LL_DELETE(code->watch->codes, code);
    emi_free(&manager->allocator, code->copies);
    emi_free(&manager->allocator, code);
}

static void records_free_locked(emi_watch *watch)
{
    while (watch->codes)
        records_free_code_locked(watch->codes);
    em_manager *manager = emi_manager_of(watch->method);
    for (emi_past_guard *past; (past = watch->past_guards);) {
        watch->past_guards = past->next;
        emi_free(&manager->allocator, past);
    }
    emi_watches_gather_locked(manager);
    if (watch->active)
        DL_DELETE(manager->active_watches, watch);
    const emi_sample *samples[] = {&watch->own.latest, &watch->own.younger, &watch->inlined.latest,
                                   &watch->inlined.younger};
    for (size_t i = 0; i < sizeof samples / sizeof(emi_sample *); i++)
        em_snapshot_release(samples[i]->counts);
    em_snapshot_release(watch->drift.basis);
    em_snapshot_release(watch->drift.first_half);
    watch->method->tiering->watch = NULL;
    emi_free(&manager->allocator, watch);
}

const emi_watch_calls emi_records_calls = {records_leave_locked, records_free_code_locked,
                                           records_free_locked};
