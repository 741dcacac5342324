/* A program and the C++ library free each other's memory, so they must agree on the operators. LLVM
 * uses that library too, and must not call the program. These take the place of the four operators
 * that all the others lead to, and choose by the thread. */
#include "operators.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* ---- libem's threads. The linker sends the pthread_create() calls of em-run itself here. ---- */

static _Thread_local bool in_libem_thread __attribute__((tls_model("initial-exec")));

typedef struct start {
    void *(*run)(void *);
    void *argument;
} start;

static void *mark_thread(void *given)
{
    start own = *(start *)given;
    free(given);
    in_libem_thread = true;
    return own.run(own.argument);
}

__typeof__(pthread_create) __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    start *given = malloc(sizeof *given);
    if (!given)
        return EAGAIN;
    *given = (start){run, argument};
    int error = __real_pthread_create(thread, attributes, mark_thread, given);
    if (error)
        free(given);
    return error;
}

/* ---- The operators ---- */

enum { NEW, DELETE, ALIGNED_NEW, ALIGNED_DELETE, OPERATORS };

static const char *const names[OPERATORS] = {"_Znwm", "_ZdlPv", "_ZnwmSt11align_val_t",
                                             "_ZdlPvSt11align_val_t"};
static _Atomic(void *) of_library[OPERATORS], of_program[OPERATORS];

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
    return (uintptr_t)(replaced && !in_libem_thread ? replaced : library_operator(which));
}

EM_API void *_Znwm(size_t bytes)
{
    return ((void *(*)(size_t))choose(NEW))(bytes);
}

EM_API void _ZdlPv(void *memory)
{
    ((void (*)(void *))choose(DELETE))(memory);
}

EM_API void *_ZnwmSt11align_val_t(size_t bytes, size_t alignment)
{
    return ((void *(*)(size_t, size_t))choose(ALIGNED_NEW))(bytes, alignment);
}

EM_API void _ZdlPvSt11align_val_t(void *memory, size_t alignment)
{
    ((void (*)(void *, size_t))choose(ALIGNED_DELETE))(memory, alignment);
}

em_status offer_operators(em_llvm *engine)
{
    em_status status = EM_OK;
    for (int i = 0; i < OPERATORS && status == EM_OK; i++)
        status = em_llvm_define(engine, names[i], library_operator(i));
    return status;
}

void adopt_operators(em_llvm *engine)
{
    for (int i = 0; i < OPERATORS; i++) {
        void *replaced;
        if (em_llvm_lookup(engine, names[i], &replaced) == EM_OK)
            of_program[i] = replaced;
    }
}
