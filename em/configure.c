#include "em/configure.h"
#include "base/error.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/reclaim.h"
#include "em/registry.h"

#include <math.h>

emi_thresholds emi_thresholds_now_locked(const em_manager *manager, emi_thresholds own)
{
    const emi_thresholds *common = &manager->thresholds;
    if (emi_setting_locked(manager, EMI_SET_STRESS) != 0)
        return *common;
    return (emi_thresholds){own.entry ? own.entry : common->entry,
                            own.backedge ? own.backedge : common->backedge,
                            own.site ? own.site : common->site};
}

/* Releases the lock, since the store visits every counter. Two threads may therefore write in
 * either order, and each looks again afterwards. */
static void configure_store_locked(em_manager *manager)
{
    for (emi_collector_record *record = manager->chains->collectors; record;) {
        emi_thresholds now = emi_thresholds_now_locked(manager, record->own);
        emi_thresholds before = emi_thresholds_of(record->collector);
        if (memcmp(&now, &before, sizeof now) == 0) {
            record = record->next;
            continue;
        }
        emi_unlock(manager);
        emi_collector_set_thresholds(record->collector, now.entry, now.backedge, now.site);
        emi_lock(manager);
    }
    while (manager->frozen !=
           !!__atomic_load_n(emi_store_frozen_flag(manager->store), __ATOMIC_RELAXED)) {
        bool frozen = manager->frozen;
        emi_unlock(manager);
        emi_store_freeze(manager->store, frozen);
        emi_lock(manager);
    }
}

static void configure_spread_end(void *argument)
{
    em_manager *manager = argument;
    emi_mutex_regain(&manager->lock);
    manager->configuring--;
    emi_mutex_unlock(&manager->lock);
}

void emi_settings_spread(em_manager *manager)
{
    emi_lock(manager);
    manager->configuring++;
    pthread_cleanup_push(configure_spread_end, manager);
    configure_store_locked(manager);
    emi_methods_review_locked(manager);
    emi_scanner_start_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
    pthread_cleanup_pop(true);
}

static void configure_manager_locked(em_manager *manager)
{
    enum { STRESS_THRESHOLD = 8 };
    uint64_t seed = emi_whole_setting_locked(manager, EMI_SET_STRESS_SEED);
    if (seed != manager->seed)
        manager->random = manager->seed = seed;
    if (emi_setting_locked(manager, EMI_SET_STRESS) != 0) {
        manager->thresholds.entry = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
        manager->thresholds.backedge = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
        manager->thresholds.site = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
    } else {
        manager->thresholds.entry = emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_ENTRY);
        manager->thresholds.backedge =
            emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_BACKEDGE);
        manager->thresholds.site = emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_SITE);
    }
    emi_workers_wake_locked(manager, manager->queue->all.count);
    emi_scanner_start_locked(manager);
    emi_cond_broadcast(&manager->changed); /* with no workers left, a waiter must compile */
}

em_status em_settings_define(em_manager *manager, const em_setting *table, size_t count)
{
    EMI_CALL;
    if (!manager || !table)
        return emi_fail_null();
    emi_lock(manager);
    em_status status = emi_settings_add(&manager->settings, &manager->allocator, table, count);
    emi_unlock(manager);
    return status;
}

/* Whether a staged key can change when a method is due, which takes a look at every method. */
static bool settings_affect_methods(const emi_settings *staged)
{
    for (size_t id = 0; id < EMI_SETTING_COUNT; id++)
        if (staged->values[id].text && id != EMI_SET_WORKERS && id != EMI_SET_SCAN_PERIOD &&
            id != EMI_SET_SCAN_BUDGET)
            return true;
    return false;
}

em_status emi_settings_apply(em_manager *manager, char *text, const char *path)
{
    const em_allocator *allocator = &manager->allocator;
    emi_lock(manager);
    emi_settings *settings = &manager->settings;
    emi_settings staged = {emi_new(allocator, emi_setting_value, settings->count), 0, 0};
    for (; staged.values && staged.count < settings->count; staged.count++)
        staged.values[staged.count].row = settings->values[staged.count].row;
    em_status status = staged.values ? emi_settings_read_lines(&staged, text, path) : EM_ERR_MEMORY;
    bool affects = status == EM_OK && settings_affect_methods(&staged);
    if (status == EM_OK && staged.values[EMI_SET_WORKERS].text)
        status = emi_threads_start_locked(manager, (uint64_t)staged.values[EMI_SET_WORKERS].number,
                                          false);
    if (status == EM_OK)
        status = emi_settings_commit(settings, &staged, allocator);
    emi_free(allocator, staged.values);
    emi_free(allocator, text);
    if (status == EM_OK)
        configure_manager_locked(manager);
    emi_unlock(manager);
    if (status == EM_OK && affects)
        emi_settings_spread(manager);
    return status;
}

em_status em_settings_set(em_manager *manager, const char *text)
{
    EMI_CALL;
    if (!manager || !text)
        return emi_fail_null();
    char *copy = emi_strdup(&manager->allocator, text);
    return copy ? emi_settings_apply(manager, copy, NULL) : EM_ERR_MEMORY;
}

/* The row is NULL for an unknown key. */
static emi_setting_value settings_get(em_manager *manager, const char *key)
{
    EMI_CALL;
    emi_setting_value copy = {NULL, NAN, NULL};
    if (!manager || !key) {
        (void)emi_fail_null();
        return copy;
    }
    emi_lock(manager);
    const emi_setting_value *value = emi_settings_find(&manager->settings, key);
    if (value)
        copy = *value;
    else
        emi_settings_refuse_key(&manager->settings, key);
    emi_unlock(manager);
    return copy;
}

double em_settings_number(em_manager *manager, const char *key)
{
    return settings_get(manager, key).number;
}

const char *em_settings_text(em_manager *manager, const char *key)
{
    emi_setting_value value = settings_get(manager, key);
    return value.row ? emi_setting_text(&value) : NULL;
}
