/* Gives a manager its collectors, and sets their thresholds. */
#include "base/error.h"
#include "em/configure.h"
#include "em/core/threads.h"
#include "em/heat.h"
#include "em/notice.h"

em_status em_collector_create(em_manager *manager, const em_collector_desc *desc,
                              em_collector **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager || !out)
        return emi_fail_null();
    em_collector_desc whole;
    EMI_TRY(emi_read_sized(&whole, sizeof whole, desc, "em_collector_desc"));
    EMI_TRY(emi_collector_check(&whole));
    emi_collector_record *record = emi_new(&manager->allocator, emi_collector_record, 1);
    if (!record)
        return EM_ERR_MEMORY;
    record->own =
        (emi_thresholds){whole.entry_threshold, whole.backedge_threshold, whole.site_threshold};

    emi_lock(manager);
    emi_thresholds now = emi_thresholds_now_locked(manager, record->own);
    whole.entry_threshold = now.entry;
    whole.backedge_threshold = now.backedge;
    whole.site_threshold = now.site;
    bool scanned = whole.trigger == EM_TRIGGER_ASYNC && whole.type != EM_PROFILE_VALUE;
    uint64_t workers = emi_whole_setting_locked(manager, EMI_SET_WORKERS);
    em_status status = scanned ? emi_threads_start_locked(manager, workers, true) : EM_OK;
    if (status == EM_OK)
        status = emi_collector_create(manager->store, &whole, emi_on_crossing, manager, out);
    if (status == EM_OK) {
        record->collector = *out;
        LL_PREPEND(manager->chains->collectors, record);
        if (scanned)
            manager->threads->scan = emi_store_scan;
        emi_scanner_start_locked(manager);
    } else {
        emi_free(&manager->allocator, record);
    }
    emi_unlock(manager);
    return status;
}

em_status em_collector_set_thresholds(em_collector *collector, uint64_t entry, uint64_t backedge,
                                      uint64_t site)
{
    EMI_CALL;
    if (!collector)
        return emi_fail_null();
    em_manager *manager = emi_collector_manager(collector);
    emi_lock(manager);
    for (emi_collector_record *record = manager->chains->collectors; record; record = record->next)
        if (record->collector == collector)
            record->own = (emi_thresholds){entry, backedge, site};
    emi_unlock(manager);
    emi_settings_spread(manager);
    return EM_OK;
}
