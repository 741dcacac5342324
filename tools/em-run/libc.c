#include "libc.h"

#include <dlfcn.h>
#include <stdint.h>

/* A sanitizer that is linked into em-run has to see the calls too. */
static uintptr_t find(const char *name, const char *in_sanitizer)
{
    void *found = dlsym(RTLD_DEFAULT, in_sanitizer);
    return (uintptr_t)(found ? found : dlsym(RTLD_NEXT, name));
}

const libc_functions *libc(void)
{
    static libc_functions next;
    if (!next.signal) {
#define FIND(name) next.name = (__typeof__(next.name))find(#name, "__interceptor_" #name);
        LIBC_FUNCTIONS(FIND)
    }
    return &next;
}
