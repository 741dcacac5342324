/* Finds profiler modules by name, and starts each once. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "observe/agent.h"

#include <em/profiler_module.h>

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <utlist.h>

/* Only `started` changes once it is in the list. */
typedef struct emi_loadable {
    struct emi_loadable *next;
    const char *name;
    em_status (*load_bundled)(em_observer *observer, const char *args); /* or else: */
    const em_profiler_module *module;
    void *library; /* NULL if it is linked in */
    atomic_bool started;
} emi_loadable;

static em_status refuse_for_loadable(em_status status, const char *reason)
{
    return emi_fail(status, "%s", reason ? reason : em_status_text(status));
}

#define LOADER_API_ENTRY(name) .name = em_##name,
static const em_profiler_api loader_api = {.refuse = refuse_for_loadable,
                                           EM_PROFILER_FUNCTIONS(LOADER_API_ENTRY)};

static void free_loadables(em_observer *observer)
{
    for (emi_loadable *entry = observer->loadables, *next; entry; entry = next) {
        next = entry->next;
        if (entry->library)
            dlclose(entry->library);
        emi_free(&observer->allocator, entry);
    }
}

static const emi_service loader_service = {.free = free_loadables};

static emi_loadable *find_loadable_locked(em_observer *observer, const char *name)
{
    emi_loadable *known = observer->loadables;
    while (known && strcasecmp(known->name, name) != 0)
        known = known->next;
    return known;
}

/* Gives the entry that has this one's name, which is a copy of it if there was none. */
static emi_loadable *remember_loadable(em_observer *observer, emi_loadable entry, bool *is_new)
{
    EMI_LOCKED(&observer->lock);
    emi_loadable *known = find_loadable_locked(observer, entry.name);
    emi_loadable *added = known ? NULL : emi_new(&observer->allocator, emi_loadable, 1);
    if (added) {
        *added = entry;
        LL_PREPEND(observer->loadables, added);
        observer->services[EMI_LOADER] = &loader_service;
    }
    *is_new = added != NULL;
    return known ? known : added;
}

static em_status check_loadable(const em_profiler_module *module, const char *origin)
{
    if (module->version != EM_PROFILER_VERSION)
        return emi_fail(EM_ERR_MISMATCH,
                        "%s was built for version %u of the module interface, and this libem has "
                        "version %d; rebuild it",
                        origin, module->version, EM_PROFILER_VERSION);
    if (!module->name || !module->init)
        return emi_fail(EM_ERR_ARGUMENT, "%s has no name or no init function", origin);
    return EM_OK;
}

em_status em_observer_link(em_observer *observer, const em_profiler_module *module)
{
    EMI_CALL;
    if (!observer || !module)
        return emi_fail_null();
    EMI_TRY(check_loadable(module, "the linked module"));
    bool is_new;
    if (!remember_loadable(observer, (emi_loadable){.name = module->name, .module = module},
                           &is_new))
        return emi_fail_memory();
    return is_new ? EM_OK : emi_fail(EM_ERR_EXISTS, "there is already a module %s", module->name);
}

#define BUNDLED_NAME(id) " " #id
#define BUNDLED_ENTRY(id) {.name = #id, .load_bundled = emi_##id##_load},

static em_status open_loadable(const char *name, emi_loadable *entry)
{
    static const emi_loadable bundled[] = {EMI_BUNDLED_MODULES(BUNDLED_ENTRY)};
    for (size_t i = 0; i < sizeof bundled / sizeof *bundled; i++) {
        if (strcasecmp(name, bundled[i].name) == 0) {
            *entry = bundled[i];
            return EM_OK;
        }
    }
    EMI_HIGH_DESCRIPTORS;
    char file[PATH_MAX + sizeof "libem-module-.so"];
    snprintf(file, sizeof file, strchr(name, '/') ? "%s" : "libem-module-%s.so", name);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return emi_fail(
            EM_ERR_NOT_FOUND,
            "cannot load module '%s': %s (bundled modules:" EMI_BUNDLED_MODULES(BUNDLED_NAME) ")",
            name, dlerror());
    const em_profiler_module *const *found = dlsym(library, "em_profiler_module_entry");
    em_status status;
    if (found)
        status = check_loadable(*found, file);
    else
        status = emi_fail(EM_ERR_NOT_FOUND,
                          "%s is not a libem module: it lacks EM_PROFILER_MODULE()", file);
    if (status == EM_OK)
        *entry = (emi_loadable){.name = (*found)->name, .module = *found, .library = library};
    else
        dlclose(library);
    return status;
}

static em_status resolve_loadable(em_observer *observer, const char *name, emi_loadable **out)
{
    emi_mutex_lock(&observer->lock);
    *out = find_loadable_locked(observer, name);
    emi_mutex_unlock(&observer->lock);
    if (*out)
        return EM_OK;
    emi_loadable entry;
    EMI_TRY(open_loadable(name, &entry));
    em_status status = EM_OK;
    bool is_new;
    *out = remember_loadable(observer, entry, &is_new);
    if (!*out)
        status = emi_fail_memory();
    else if (entry.library && (*out)->module != entry.module)
        status = emi_fail(EM_ERR_EXISTS, "%s is named %s, as another module is", name, entry.name);
    if (!is_new && entry.library)
        dlclose(entry.library);
    return status;
}

static void mark_unstarted(void *entry)
{
    ((emi_loadable *)entry)->started = false;
}

static em_status start_loadable(em_observer *observer, emi_loadable *entry, const char *args)
{
    if (atomic_exchange(&entry->started, true))
        return EM_OK;
    emi_set_error("it gave no reason");
    em_status status;
    pthread_cleanup_push(mark_unstarted, entry);
    status = entry->module ? entry->module->init(&loader_api, observer, args)
                           : entry->load_bundled(observer, args);
    pthread_cleanup_pop(status != EM_OK);
    return status == EM_OK ? EM_OK
                           : emi_fail(status, "module %s: %s", entry->name, em_last_error());
}

em_status em_observer_load(em_observer *observer, const char *description)
{
    EMI_CALL;
    if (!observer || !description)
        return emi_fail_null();
    while (isspace((unsigned char)*description))
        description++;
    size_t length = strcspn(description, ":");
    const char *args = description + length + (description[length] == ':');
    while (length > 0 && isspace((unsigned char)description[length - 1]))
        length--;
    char name[PATH_MAX];
    if (length == 0 || length >= sizeof name)
        return emi_fail(EM_ERR_ARGUMENT, "a module is given as NAME or NAME:ARGS, not as '%s'",
                        description);
    snprintf(name, sizeof name, "%.*s", (int)length, description);
    emi_loadable *entry;
    EMI_TRY(resolve_loadable(observer, name, &entry));
    return start_loadable(observer, entry, args);
}
