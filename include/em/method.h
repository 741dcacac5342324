/* Who a method or a module is: what the host said when it registered it. */
#ifndef EM_METHOD_H
#define EM_METHOD_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each gives one fact, which only em_method_set_body() can change.
 * Owner:   a name lasts until its method or module is reclaimed.
 * Threads: any, signal handlers included.
 * Errors:  a NULL argument gives "", NULL or 0. */
EM_API const char *em_method_name(const em_method *method);
EM_API void *em_method_handle(const em_method *method);
EM_API em_module *em_method_module(const em_method *method);
EM_API uint32_t em_method_size(const em_method *method);
EM_API uint32_t em_method_checksum(const em_method *method);
EM_API const char *em_module_name(const em_module *module);
EM_API void *em_module_handle(const em_module *module);

#ifdef __cplusplus
}
#endif

#endif
