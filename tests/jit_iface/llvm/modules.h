/* Loading many modules from text into one engine. */
#ifndef TESTS_JIT_IFACE_LLVM_MODULES_H
#define TESTS_JIT_IFACE_LLVM_MODULES_H

#include "tests/jit_iface/llvm/engines.h"

#include <stdarg.h>

static inline em_llvm *create_with(em_llvm_desc desc, const char *settings)
{
    em_llvm *llvm;
    desc.size = sizeof desc;
    CHECK_OK(em_llvm_create(&desc, &llvm));
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), BY_COUNTS));
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), settings));
    return llvm;
}

static inline em_status try_add(em_llvm *llvm, bool redefines, const char *text,
                                em_llvm_module **out)
{
    LLVMContextRef context = LLVMContextCreate();
    em_llvm_module_desc desc = {sizeof desc, .ir = parse(context, text), .redefines = redefines};
    em_status status = em_llvm_load(llvm, &desc, out);
    LLVMContextDispose(context);
    return status;
}

__attribute__((format(printf, 3, 4))) static inline em_llvm_module *
add(em_llvm *llvm, bool redefines, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    em_llvm_module *module;
    CHECK_OK(try_add(llvm, redefines, text, &module));
    return module;
}

static inline void *address_in(const em_llvm_module *module, const char *name)
{
    void *address;
    CHECK_OK(em_llvm_module_lookup(module, name, &address));
    return address;
}

static inline function *function_in(const em_llvm_module *module, const char *name)
{
    return (function *)(uintptr_t)address_in(module, name);
}

typedef struct method_search {
    const char *name;
    em_method *found;
} method_search;

static inline bool match_method(void *context, em_method *method)
{
    method_search *search = context;
    if (strcmp(em_method_name(method), search->name) == 0)
        search->found = method;
    return true;
}

/* The newest method of that name. */
static inline em_method *method_named(em_llvm *llvm, const char *name)
{
    method_search search = {name, NULL};
    CHECK_OK(em_method_each(em_llvm_manager(llvm), match_method, &search));
    CHECK(search.found);
    return search.found;
}

static inline void optimize(em_llvm *llvm, const char *name)
{
    CHECK_OK(em_method_request(method_named(llvm, name), EM_TIER_TOP, EM_URGENCY_NOW));
    em_manager_await_installs(em_llvm_manager(llvm));
}

#endif
