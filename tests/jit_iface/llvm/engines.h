/* Loading modules from text, and looking into their engines. */
#ifndef TESTS_JIT_IFACE_LLVM_ENGINES_H
#define TESTS_JIT_IFACE_LLVM_ENGINES_H

#include "tests/support/check.h"

#include <em/llvm.h>

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>

#include <string.h>

/* Settings under which counts alone decide, and not the speed of the machine. */
#define BY_COUNTS "threshold.entry=1000, threshold.site=10000"

typedef uint64_t function(uint64_t);

static inline LLVMModuleRef parse(LLVMContextRef context, const char *text)
{
    LLVMModuleRef module;
    char *message = NULL;
    if (LLVMParseIRInContext(context,
                             LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), "", true),
                             &module, &message))
        fputs(message, stderr);
    CHECK(!message);
    return module;
}

static inline em_status load(em_llvm *llvm, const char *text)
{
    LLVMContextRef context = LLVMContextCreate();
    em_status status = em_llvm_load_module(llvm, parse(context, text));
    LLVMContextDispose(context);
    return status;
}

static inline function *find(em_llvm *llvm, const char *name)
{
    void *address;
    CHECK_OK(em_llvm_lookup(llvm, name, &address));
    return (function *)(uintptr_t)address;
}

static inline bool take_first(void *out, em_method *method)
{
    *(em_method **)out = method;
    return false;
}

/* Waits for the compiles that are due, and gives the method of the module's first function. */
static inline em_method *settled(em_llvm *llvm)
{
    em_method *method = NULL;
    CHECK_OK(em_manager_wait(em_llvm_manager(llvm), EM_FOREVER));
    CHECK_OK(em_method_each(em_llvm_manager(llvm), take_first, (void *)&method));
    return method;
}

/* sum(n) adds the numbers below n, by calls through a pointer. */
static const char loop[] = "@step = global ptr @add\n"
                           "define i64 @sum(i64 %count) {\n"
                           "entry:\n"
                           "  br label %loop\n"
                           "loop:\n"
                           "  %i = phi i64 [0, %entry], [%next, %loop]\n"
                           "  %total = phi i64 [0, %entry], [%more, %loop]\n"
                           "  %target = load volatile ptr, ptr @step\n"
                           "  %more = call i64 %target(i64 %total, i64 %i)\n"
                           "  %next = add i64 %i, 1\n"
                           "  %done = icmp eq i64 %next, %count\n"
                           "  br i1 %done, label %end, label %loop\n"
                           "end:\n"
                           "  ret i64 %more\n"
                           "}\n"
                           "define i64 @add(i64 %a, i64 %b) { %c = add i64 %a, %b  ret i64 %c }\n";

#endif
