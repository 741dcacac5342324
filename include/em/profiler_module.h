/* How to write a profiler module; examples/module.c is a whole one.
 *
 * A module reaches libem through the table that it is handed, and links against nothing. So one
 * file loads into any host, whether that has libem as a shared library, a static one or vendored
 * source. */
#ifndef EM_PROFILER_MODULE_H
#define EM_PROFILER_MODULE_H

#include <em/method.h>
#include <em/sampling.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever a module built before would misread an event or the table. */
#define EM_PROFILER_VERSION 1

#define EM_PROFILER_FUNCTIONS(X) \
    X(last_error)                \
    X(text_escape)               \
    X(profiler_attach)           \
    X(profiler_detach)           \
    X(profiler_subscribe)        \
    X(profiler_filter_calls)     \
    X(profiler_filter_coverage)  \
    X(profiler_fail)             \
    X(observer_enumerate)        \
    X(coverage_read)             \
    X(code_find)                 \
    X(sampling_set)              \
    X(sampling_get)              \
    X(sampling_flush)            \
    X(method_name)               \
    X(method_handle)             \
    X(method_module)             \
    X(method_size)               \
    X(method_checksum)           \
    X(module_name)               \
    X(module_handle)

/* `api->profiler_attach` is em_profiler_attach(), and so on. */
typedef struct em_profiler_api {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define EM_PROFILER_FIELD(name) __typeof__(em_##name) *name;
    EM_PROFILER_FUNCTIONS(EM_PROFILER_FIELD)
#undef EM_PROFILER_FIELD
    /* Sets the text of em_last_error() and returns `status`, for `init` to refuse with. */
    em_status (*refuse)(em_status status, const char *reason);
} em_profiler_api;

typedef struct em_profiler_module {
    uint32_t version;
    const char *name;
    /* `api` lasts as long as libem. `args` is what followed the colon, or "", and lasts for the
     * call. */
    em_status (*init)(const em_profiler_api *api, em_observer *observer, const char *args);
} em_profiler_module;

#ifdef __cplusplus
#define EM_PROFILER_EXPORT extern "C" EM_API
#else
#define EM_PROFILER_EXPORT EM_API
#endif

/* Defines `em_profiler_module_NAME`, for em_observer_link(), and the symbol that the loader looks
 * for. */
#define EM_PROFILER_MODULE(name, init)                                                            \
    EM_PROFILER_EXPORT const em_profiler_module em_profiler_module_##name = {EM_PROFILER_VERSION, \
                                                                             #name, init};        \
    EM_PROFILER_EXPORT __attribute__((weak))                                                      \
    const em_profiler_module *const em_profiler_module_entry = &em_profiler_module_##name

/* Lets em_observer_load() find a module that is linked into the host, with no dlopen.
 * Owner:   `module` must last as long as the observer.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS, EM_ERR_MISMATCH, EM_ERR_MEMORY. */
EM_API em_status em_observer_link(em_observer *observer, const em_profiler_module *module);

#ifdef __cplusplus
}
#endif

#endif
