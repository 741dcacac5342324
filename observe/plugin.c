/* Finds profiler modules by name, and starts each once. */
#include "base/alloc.h"
#include "base/error.h"
#include "observe/bundled.h"
#include "observe/observer.h"

#include <em/plugin.h>

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef em_status bundled_load_fn(em_observer *observer, const char *args);

/* Only `started` changes once it is in the list. */
typedef struct emi_plugin {
    struct emi_plugin *next;
    const char *name;
    bundled_load_fn *load_bundled; /* or else: */
    const em_plugin *plugin;
    void *library; /* NULL if it is linked in */
    atomic_bool started;
} emi_plugin;

static em_status refuse_for_plugin(em_status status, const char *reason)
{
    return emi_fail(status, "%s", reason ? reason : em_status_text(status));
}

#define PLUGIN_API_ENTRY(name) .name = em_##name,
static const em_plugin_api plugin_api = {.refuse = refuse_for_plugin,
                                         EM_PLUGIN_FUNCTIONS(PLUGIN_API_ENTRY)};

static emi_plugin *find_plugin_locked(em_observer *observer, const char *name)
{
    emi_plugin *known = observer->plugins;
    while (known && strcasecmp(known->name, name) != 0)
        known = known->next;
    return known;
}

/* Gives the entry that has this one's name, which is a copy of it if there was none. */
static emi_plugin *remember_plugin(em_observer *observer, const emi_plugin *entry, bool *is_new)
{
    pthread_mutex_lock(&observer->lock);
    emi_plugin *known = find_plugin_locked(observer, entry->name);
    *is_new = false;
    if (!known && (known = emi_new(&observer->allocator, emi_plugin, 1))) {
        *known = *entry;
        known->next = observer->plugins;
        observer->plugins = known;
        *is_new = true;
    }
    pthread_mutex_unlock(&observer->lock);
    return known;
}

static em_status check_plugin(const em_plugin *plugin, const char *origin)
{
    if (plugin->version != EM_PLUGIN_VERSION)
        return emi_fail(EM_ERR_MISMATCH,
                        "%s was built for version %u of the module interface, and this libem has "
                        "version %d; rebuild it",
                        origin, plugin->version, EM_PLUGIN_VERSION);
    if (!plugin->name || !plugin->init)
        return emi_fail(EM_ERR_ARGUMENT, "%s has no name or no init function", origin);
    return EM_OK;
}

em_status em_observer_link(em_observer *observer, const em_plugin *plugin)
{
    if (!observer || !plugin)
        return emi_fail_null();
    em_status status = check_plugin(plugin, "the linked module");
    if (status != EM_OK)
        return status;
    bool is_new;
    if (!remember_plugin(observer, &(emi_plugin){.name = plugin->name, .plugin = plugin}, &is_new))
        return emi_fail_memory();
    return is_new ? EM_OK : emi_fail(EM_ERR_EXISTS, "there is already a module %s", plugin->name);
}

#define BUNDLED_NAME(name) " " #name

static em_status open_plugin(const char *name, emi_plugin *entry)
{
    char file[PATH_MAX + sizeof "libem-module-.so"];
    snprintf(file, sizeof file, strchr(name, '/') ? "%s" : "libem-module-%s.so", name);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return emi_fail(
            EM_ERR_NOT_FOUND,
            "cannot load module '%s': %s (bundled modules:" EMI_BUNDLED_MODULES(BUNDLED_NAME) ")",
            name, dlerror());
    const em_plugin *const *found = dlsym(library, "em_plugin_entry");
    em_status status;
    if (found)
        status = check_plugin(*found, file);
    else
        status = emi_fail(EM_ERR_NOT_FOUND, "%s is not a libem module: it lacks EM_PLUGIN()", file);
    if (status == EM_OK)
        *entry = (emi_plugin){.name = (*found)->name, .plugin = *found, .library = library};
    else
        dlclose(library);
    return status;
}

static bool find_bundled(const char *name, emi_plugin *entry)
{
#define BUNDLED_ENTRY(name) {#name, emi_##name##_load},
    static const struct {
        const char *name;
        bundled_load_fn *load;
    } bundled[] = {EMI_BUNDLED_MODULES(BUNDLED_ENTRY)};
    for (size_t i = 0; i < sizeof bundled / sizeof *bundled; i++) {
        if (strcasecmp(name, bundled[i].name) == 0) {
            *entry = (emi_plugin){.name = bundled[i].name, .load_bundled = bundled[i].load};
            return true;
        }
    }
    return false;
}

static em_status resolve_plugin(em_observer *observer, const char *name, emi_plugin **out)
{
    pthread_mutex_lock(&observer->lock);
    *out = find_plugin_locked(observer, name);
    pthread_mutex_unlock(&observer->lock);
    if (*out)
        return EM_OK;
    emi_plugin entry;
    em_status status = find_bundled(name, &entry) ? EM_OK : open_plugin(name, &entry);
    if (status != EM_OK)
        return status;
    bool is_new;
    *out = remember_plugin(observer, &entry, &is_new);
    if (!*out)
        status = emi_fail_memory();
    else if (entry.library && (*out)->plugin != entry.plugin)
        status = emi_fail(EM_ERR_EXISTS, "%s is named %s, as another module is", name, entry.name);
    if (!is_new && entry.library)
        dlclose(entry.library);
    return status;
}

static em_status start_plugin(em_observer *observer, emi_plugin *entry, const char *args)
{
    if (atomic_exchange(&entry->started, true))
        return EM_OK;
    emi_set_error("it gave no reason");
    em_status status = entry->plugin ? entry->plugin->init(&plugin_api, observer, args)
                                     : entry->load_bundled(observer, args);
    if (status == EM_OK)
        return EM_OK;
    entry->started = false;
    return emi_fail(status, "module %s: %s", entry->name, em_last_error());
}

em_status em_observer_load(em_observer *observer, const char *description)
{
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
    emi_plugin *entry;
    em_status status = resolve_plugin(observer, name, &entry);
    return status == EM_OK ? start_plugin(observer, entry, args) : status;
}

void emi_plugins_free(em_observer *observer)
{
    for (emi_plugin *entry = observer->plugins, *next; entry; entry = next) {
        next = entry->next;
        if (entry->library)
            dlclose(entry->library);
        emi_free(&observer->allocator, entry);
    }
}
