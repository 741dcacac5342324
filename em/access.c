/* A manager's access log, which is made when the first kind is declared. */
#include "collectors/access/access.h"
#include "base/alloc.h"
#include "base/call.h"
#include "base/error.h"
#include "collectors/saved/records.h"
#include "em/lifecycle.h"

typedef struct access_plugin {
    emi_plugin plugin;
    const em_allocator *allocator;
    emi_access_log *log;
} access_plugin;

static void access_plugin_fork(emi_plugin *plugin, em_fork_phase phase)
{
    emi_access_fork(((access_plugin *)plugin)->log, phase);
}

static em_status access_plugin_capture(emi_plugin *plugin, em_saved *saved)
{
    return emi_access_collect(((access_plugin *)plugin)->log, saved);
}

static void access_plugin_destroy(emi_plugin *plugin)
{
    access_plugin *ours = (access_plugin *)plugin;
    emi_access_destroy(ours->log);
    emi_free(ours->allocator, ours);
}

static emi_access_log *access_log_of(em_manager *manager)
{
    emi_plugin *plugin = manager ? emi_manager_plugin(manager, access_plugin_destroy) : NULL;
    return plugin ? ((access_plugin *)plugin)->log : NULL;
}

static em_status access_log_attach(em_manager *manager)
{
    const em_allocator *allocator = &manager->allocator;
    access_plugin *ours = emi_new(allocator, access_plugin, 1);
    if (!ours ||
        emi_access_create(allocator, em_manager_frozen_flag(manager), &ours->log) != EM_OK) {
        emi_free(allocator, ours);
        return EM_ERR_MEMORY;
    }
    ours->plugin = (emi_plugin){.capture = access_plugin_capture,
                                .fork = access_plugin_fork,
                                .destroy = access_plugin_destroy};
    ours->allocator = allocator;
    if (emi_manager_attach(manager, &ours->plugin) != &ours->plugin)
        access_plugin_destroy(&ours->plugin);
    return EM_OK;
}

em_status em_access_declare(em_manager *manager, const em_access_desc *desc, em_access_kind **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager || !out)
        return emi_fail_null();
    em_access_desc whole;
    EMI_TRY(emi_read_sized(&whole, sizeof whole, desc, "em_access_desc"));
    if (!whole.name || !whole.name_subject)
        return emi_fail(EM_ERR_ARGUMENT, "a kind of data needs both name and name_subject");
    if (!access_log_of(manager))
        EMI_TRY(access_log_attach(manager));
    return emi_access_declare(access_log_of(manager), &whole, out);
}

void em_access_enable_all(em_manager *manager, bool enabled)
{
    EMI_CALL;
    emi_access_log *log = access_log_of(manager);
    if (log)
        emi_access_enable_all(log, enabled);
}

size_t em_access_flush(em_manager *manager)
{
    EMI_CALL;
    emi_access_log *log = access_log_of(manager);
    return log ? emi_access_flush(log) : 0;
}

static void destroy_visited(em_saved **saved)
{
    em_saved_destroy(*saved);
}

em_status em_access_visit(em_manager *manager,
                          void (*visit)(void *context, const em_access_count *count), void *context)
{
    EMI_CALL;
    if (!manager || !visit)
        return emi_fail_null();
    __attribute__((cleanup(destroy_visited))) em_saved *saved = NULL;
    em_status status = emi_saved_create(&manager->allocator, &saved);
    if (status == EM_OK && access_log_of(manager))
        status = emi_access_collect(access_log_of(manager), saved);
    em_access_count count;
    for (size_t i = 0; status == EM_OK && em_saved_access_at(saved, i, &count); i++)
        EMI_CALL_HOST(visit(context, &count));
    return status;
}
