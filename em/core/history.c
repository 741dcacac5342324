#include "em/core/history.h"

/* Without memory, the record is lost and nothing else. */
void emi_history_add_locked(emi_method *method, em_history record, const char *reason)
{
    enum { KEPT_OLDEST = EM_MAX_HISTORY / 2 };
    emi_tiering *tiering = method->tiering;
    tiering->permanent = true;
    if (tiering->history_count == EM_MAX_HISTORY)
        memmove(tiering->history + KEPT_OLDEST, tiering->history + KEPT_OLDEST + 1,
                (--tiering->history_count - KEPT_OLDEST) * sizeof record);
    em_text_escape(record.reason, sizeof record.reason, reason);
    if (EMI_RESERVE(&emi_manager_of(method)->allocator, tiering->history, tiering->history_capacity,
                    tiering->history_count + 1))
        tiering->history[tiering->history_count++] = record;
}

size_t emi_history_copy_locked(const emi_method *method, em_history history[EM_MAX_HISTORY])
{
    size_t count = method->tiering ? method->tiering->history_count : 0;
    if (count)
        memcpy(history, method->tiering->history, count * sizeof *history);
    return count;
}

size_t em_method_history(em_method *public_method, em_history history[EM_MAX_HISTORY])
{
    EMI_CALL;
    if (!public_method || !history)
        return 0;
    const emi_method *method = emi_method_of(public_method);
    EMI_LOCKED(&emi_manager_of(method)->lock);
    return emi_history_copy_locked(method, history);
}
