#include "jit_iface/llvm/host.h"

#include "base/arith.h"
#include "base/cpus.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/tiers.h"
#include "jit_iface/llvm/watch/versions.h"

#include <em/sampling.h>
#include <em/watch.h>

#include <dlfcn.h>

enum { MOST_WORKERS = 4 };

/* ---- Callbacks ---- */

static void install(void *context, em_method *method, uint32_t site, void *code)
{
    EMI_VISIT(context);
    emi_routine *routine = emi_loaded_routine_of(context, method);
    if (routine)
        emi_version_install(routine, site, code);
}

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name,
                       size_t capacity)
{
    if (kind != EM_VALUE_TARGET)
        return false;
    emi_engine_lock(context, NULL);
    const emi_routine *routine = emi_any_routine_at_locked(context, value);
    if (routine)
        snprintf(name, capacity, "%s", routine->symbol->name);
    emi_engine_unlock(context);
    Dl_info library;
    if (routine || !dladdr((void *)value, &library) || (uintptr_t)library.dli_saddr != value ||
        !library.dli_sname)
        return routine;
    snprintf(name, capacity, "%s", library.dli_sname);
    return true;
}

static bool resolve_value(void *context, em_value_kind kind, const char *name, uint64_t *value)
{
    if (kind != EM_VALUE_TARGET)
        return false;
    emi_engine_lock(context, NULL);
    const emi_symbol *symbol = emi_any_symbol_locked(context, emi_compiled_module(), name);
    if (symbol)
        *value = (uintptr_t)symbol->address;
    emi_engine_unlock(context);
    return symbol;
}

static bool name_site(void *context, const em_method *method, uint32_t key, char *name,
                      size_t capacity)
{
    emi_engine_lock(context, NULL);
    const emi_routine *routine = emi_routine_of_locked(context, method);
    bool known = routine && key < routine->site_count;
    if (known)
        snprintf(name, capacity, "%s", routine->site_names[key]);
    emi_engine_unlock(context);
    return known;
}

/* ---- Settings ---- */

static const em_setting settings[] = {
    {"llvm.use_edges", EM_SETTING_SWITCH, "on", 0, 0,
     "Count edges, to lay out branches, choose what to inline and leave out cold code."},
    {"llvm.use_values", EM_SETTING_SWITCH, "on", 0, 0,
     "Profile call targets, divisors and copy lengths, and guard on the likely ones."},
    {"llvm.inline", EM_SETTING_SWITCH, "on", 0, 0, "Inline hot callees."},
    {"llvm.contexts", EM_SETTING_SWITCH, "on", 0, 0,
     "Profile a shared helper apart for each hot call, and specialise on usual arguments."},
    {"llvm.outline", EM_SETTING_SWITCH, "on", 0, 0,
     "Leave cold code out of optimised code, to be compiled if it is ever reached."},
    {"llvm.osr", EM_SETTING_SWITCH, "on", 0, 0, "Move running loops into optimised code."},
    {"llvm.watch", EM_SETTING_SWITCH, "on", 0, 0,
     "Give optimised code polls, to go on profiling it, and measure each function's time."},
    {"llvm.foresight", EM_SETTING_SWITCH, "on", 0, 0,
     "Use a spare core to compile likely callees before their first call."},
    {"llvm.recompile_limit", EM_SETTING_INTEGER, "32e6", 0, 0,
     "Stop replacing a module's optimised code once that has taken so many bytes; 0 for never."},
};

static bool is_on(em_manager *manager, const char *key)
{
    return em_settings_number(manager, key) > 0;
}

void emi_host_read_options(em_llvm *engine)
{
    em_manager *manager = engine->manager;
    em_observer *observer = em_manager_observer(manager);
    bool promotes = is_on(manager, "tier.max");
    bool watches = is_on(manager, "llvm.watch");
    unsigned spare_cores = engine->options.spare_cores;
    engine->options = (emi_options){.edges = is_on(manager, "llvm.use_edges"),
                                    .values = is_on(manager, "llvm.use_values"),
                                    .inlining = is_on(manager, "llvm.inline"),
                                    .contexts = is_on(manager, "llvm.contexts"),
                                    .outlining = is_on(manager, "llvm.outline"),
                                    .osr = promotes && is_on(manager, "llvm.osr"),
                                    .polls = watches && promotes,
                                    .timing = watches && em_manager_running(manager),
                                    .spare_cores = spare_cores,
                                    .predicting = spare_cores && is_on(manager, "llvm.foresight"),
                                    .verify = is_on(manager, "stress"),
                                    .exact_entries = !promotes,
                                    .lines = em_event_on(observer, EM_EVENT_CODE_LOAD),
                                    .frame_pointers = em_sampling_enabled(observer) ||
                                                      em_event_on(observer, EM_EVENT_CODE_LOAD)};
}

em_status emi_host_create(em_llvm *engine)
{
    engine->options.spare_cores = emi_cpu_count() - 1;
    unsigned workers = (unsigned)emi_min(emi_max(engine->options.spare_cores, 1), MOST_WORKERS);
    char defaults[160];
    snprintf(defaults, sizeof defaults,
             "scan.budget=0.02,scan.idle=500ms,workers.extra=1,workers=%u", workers);
    em_host host = {.size = sizeof host,
                    .context = engine,
                    .settings = defaults,
                    .allocator = &engine->allocator,
                    .install = install,
                    .name_value = name_value,
                    .name_site = name_site,
                    .resolve_value = resolve_value,
                    .names_any_time = true};
    em_collector_desc edges = {sizeof edges, EM_PROFILE_EDGE, EM_TRIGGER_ASYNC, .name = "edges"};
    em_collector_desc values = {sizeof values, EM_PROFILE_VALUE, EM_TRIGGER_NONE, .name = "values"};
    em_collector_desc calls = {sizeof calls, EM_PROFILE_ENTRY_BACKEDGE, EM_TRIGGER_NONE,
                               .name = "calls"};
    EMI_TRY(em_manager_create(&host, &engine->manager));
    EMI_TRY(em_settings_define(engine->manager, settings, sizeof settings / sizeof *settings));
    EMI_TRY(em_collector_create(engine->manager, &edges, &engine->edges));
    EMI_TRY(em_collector_create(engine->manager, &values, &engine->values));
    EMI_TRY(em_collector_create(engine->manager, &calls, &engine->calls));

    const em_jit_desc jits[EMI_TIERS] = {{sizeof *jits, "baseline", engine, emi_compile_baseline,
                                          .generates = {engine->edges, engine->values}},
                                         {sizeof *jits, "optimizing", engine, emi_compile_optimized,
                                          .uses = {engine->edges, engine->values}, .osr = true,
                                          .compile_ns = 10000000, .speedup = 4}};
    for (size_t tier = 0; tier < EMI_TIERS; tier++)
        EMI_TRY(em_jit_register(engine->manager, &jits[tier], &engine->jits[tier]));
    return EM_OK;
}
