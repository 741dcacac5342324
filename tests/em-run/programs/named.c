/* Asks the dynamic loader about itself, in tier 0 and in optimised code. */
#include "../../programs/programs.h"

#include <dlfcn.h>

int variable = 7;
_Thread_local int local = 8;
__attribute__((visibility("hidden"))) int hidden;

static const char *name_at(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) && info.dli_sname ? info.dli_sname : "none";
}

/* It shadows libc's. */
int toascii(int letter)
{
    return letter;
}

static const void *volatile frame;

APART static void note_caller(void)
{
    frame = __builtin_return_address(0);
}

APART const void *where(void)
{
    note_caller();
    return frame;
}

int main(void)
{
    for (long i = 0; until(i, HOT); i++) {
        const void *place = where();
        if (i == 0 || i == HOT - 1)
            puts(name_at(place));
    }
    printf("%s %s\n", name_at((void *)(uintptr_t)where), name_at(&variable));
    show("function", dlsym(RTLD_DEFAULT, "where") == (void *)(uintptr_t)where);
    show("variable", dlsym(dlopen(NULL, RTLD_NOW), "variable") == &variable);
    show("thread-local", dlsym(RTLD_DEFAULT, "local") == &local);
    show("hidden", dlsym(RTLD_DEFAULT, "hidden") != NULL);
    show("own", dlsym(RTLD_DEFAULT, "toascii") == (void *)(uintptr_t)toascii);
    void *next = dlsym(RTLD_NEXT, "toascii");
    show("next", next && next != (void *)(uintptr_t)toascii);
}
