/* A program and the C++ library free each other's memory, so they must agree on the operators. LLVM
 * uses that library too, and must not call the program. These take the place of the four operators
 * that all the others lead to, and choose by the thread. */
#include "operators.h"

#include "blocks.h"
#include "messages.h"
#include "threads.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { NEW, DELETE, ALIGNED_NEW, ALIGNED_DELETE, OPERATORS };

static const char *const names[OPERATORS] = {"_Znwm", "_ZdlPv", "_ZnwmSt11align_val_t",
                                             "_ZdlPvSt11align_val_t"};
static _Atomic(void *) of_library[OPERATORS], of_program[OPERATORS];
static atomic_bool is_linked;

/* LLVM's constructors need the first before main() starts. */
static void *library_operator(int which)
{
    if (!of_library[which])
        of_library[which] = dlsym(RTLD_NEXT, names[which]);
    return of_library[which];
}

static uintptr_t choose(int which)
{
    void *replaced = of_program[which];
    return (uintptr_t)(replaced && !in_libem_thread() ? replaced : library_operator(which));
}

__attribute__((weak)) void __asan_init(void);

/* LLVM cannot catch std::bad_alloc, and must not reach the program's new-handler, so its memory
 * comes straight from malloc. AddressSanitizer insists on the operator that matches delete. */
static bool bypasses_library(void)
{
    return (in_libem_thread() || !is_linked) && !__asan_init;
}

EM_API void *_Znwm(size_t bytes)
{
    if (bypasses_library())
        return require_memory(take_block(bytes));
    return ((void *(*)(size_t))choose(NEW))(bytes);
}

EM_API void _ZdlPv(void *memory)
{
    ((void (*)(void *))choose(DELETE))(memory);
}

EM_API void *_ZnwmSt11align_val_t(size_t bytes, size_t alignment)
{
    if (bypasses_library())
        return require_memory(memalign(alignment, bytes));
    return ((void *(*)(size_t, size_t))choose(ALIGNED_NEW))(bytes, alignment);
}

EM_API void _ZdlPvSt11align_val_t(void *memory, size_t alignment)
{
    ((void (*)(void *, size_t))choose(ALIGNED_DELETE))(memory, alignment);
}

/* The library's own operator takes over after a failure, to call the new-handler or throw. */
static void *(*new_after_failure)(size_t);

static void *new_block(size_t bytes)
{
    void *block = take_block(bytes);
    return block ? block : new_after_failure(bytes);
}

/* Unlike those of a preloaded library, such an operator is known to use malloc. */
static bool is_standard(int which)
{
    struct dl_find_object object;
    return _dl_find_object(library_operator(which), &object) == 0 &&
           strstr(object.dlfo_link_map->l_name, "/libstdc++.so");
}

void offer_operators(em_llvm *engine)
{
    if (keeps_blocks() && is_standard(NEW) && is_standard(DELETE)) {
        new_after_failure = (void *(*)(size_t))(uintptr_t)library_operator(NEW);
        of_library[NEW] = (void *)(uintptr_t)new_block;
        of_library[DELETE] = (void *)(uintptr_t)give_block;
    }
    for (int i = 0; i < OPERATORS; i++)
        require(em_llvm_define(engine, names[i], library_operator(i)));
}

void adopt_operators(em_llvm *engine)
{
    is_linked = true;
    for (int i = 0; i < OPERATORS; i++) {
        void *replaced;
        if (em_llvm_lookup(engine, names[i], &replaced) == EM_OK)
            of_program[i] = replaced;
    }
}
