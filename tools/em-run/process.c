#include "process.h"

#include "messages.h"

#include "base/file.h"
#include "base/runner.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- exit() during a compile ---- */

typedef int at_exit_function(void (*function)(void *), void *argument, void *handle);
at_exit_function __cxa_atexit;

extern void *__dso_handle;

const bool emi_runner_guards_llvm = true;

/* LLVM is a shared library, or a part of em-run, which registers nothing else in this way. */
static bool belongs_to_llvm(void *handle)
{
    struct dl_find_object object;
    return handle == __dso_handle || (_dl_find_object(handle, &object) == 0 &&
                                      strstr(object.dlfo_link_map->l_name, "libLLVM"));
}

/* Takes the place of libc's, to drop the destructors of LLVM's statics. They would run among the
 * program's own exit handlers, which may still need compiling, and under any running compile.
 * It is called before the sanitizers start. */
__attribute__((visibility("default"), no_sanitize("address", "thread", "undefined"))) int
__cxa_atexit(void (*function)(void *), void *argument, void *handle)
{
    if (belongs_to_llvm(handle))
        return 0;
    at_exit_function *next = (at_exit_function *)(uintptr_t)dlsym(RTLD_NEXT, "__cxa_atexit");
    return next(function, argument, handle);
}

/* ---- malloc ---- */

/* glibc holds on to freed memory up to twice the largest mapped block that it has seen freed. The
 * optimiser frees blocks of about this size, which spares many programs their page faults. A run
 * from cached code would miss that, and stay slower for good. mallopt() would end glibc's own
 * tuning. */
void steady_malloc(void)
{
    enum { BLOCK_BYTES = 1 << 20 };
    void *volatile block = malloc(BLOCK_BYTES);
    free(block);
}

/* ---- The command line ---- */

void refuse_restart(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (path && strcmp(path, "/proc/self/exe") == 0)
        fail(STATUS_FAILED, "a program cannot start itself as /proc/self/exe, which is em-run");
}

typedef void initializer(int count, char **words, char **environment);

/* glibc's first initialiser notes the program's name, and the arguments that dlopen() gives to the
 * constructors of libraries. That is where Rust's runtime gets them. */
static void tell_libc(int count, char **words)
{
    void *library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return;
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_INIT_ARRAY)
            (*(initializer **)(map->l_addr + entry->d_un.d_ptr))(count, words, environ);
}

enum { STAT_FIELDS = 52 };

/* The numbers in /proc/self/stat, from the fourth on, at their places in proc(5). */
static bool read_stat(uint64_t fields[STAT_FIELDS])
{
    char text[2048];
    char *at = strrchr(emi_read_text(AT_FDCWD, "/proc/self/stat", text, sizeof text), ')');
    for (int i = 3; at && i < STAT_FIELDS; i++) {
        at = strchr(at, ' ');
        fields[i] = at ? strtoull(++at, NULL, 10) : 0;
    }
    return at;
}

/* Moves the start of /proc/self/cmdline. Without privileges, the kernel lets a process do that only
 * by stating its whole layout, and only if it was built for checkpoints. */
static bool move_command_line(const char *first)
{
    uint64_t stat[STAT_FIELDS];
    if (!read_stat(stat))
        return false;
    struct prctl_mm_map map = {.start_code = stat[26],
                               .end_code = stat[27],
                               .start_stack = stat[28],
                               .start_data = stat[45],
                               .end_data = stat[46],
                               .start_brk = stat[47],
                               .brk = (uint64_t)syscall(SYS_brk, 0),
                               .arg_start = (uintptr_t)first,
                               .arg_end = stat[49],
                               .env_start = stat[50],
                               .env_end = stat[51],
                               .exe_fd = UINT32_MAX};
    return prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) == 0;
}

/* Otherwise the words themselves move, and leave zeros behind them. */
static void overwrite_command_line(char **all, int own, int count)
{
    char *start = all[0], *end = strchr(all[count - 1], '\0') + 1;
    size_t gap = (size_t)(all[own] - start);
    static char *copy; /* of em-run's own words, which last for the whole run */
    copy = malloc(gap);
    if (!copy)
        return;
    memcpy(copy, start, gap);
    memmove(start, start + gap, (size_t)(end - start) - gap);
    memset(end - gap, 0, gap);
    for (int i = 0; i < count; i++)
        all[i] = i < own ? copy + (all[i] - start) : all[i] - gap;
}

void take_programs_name(int count, char **words, int program)
{
    if (!move_command_line(words[program]))
        overwrite_command_line(words, program, count);
    tell_libc(count - program, words + program);
    prctl(PR_SET_NAME, program_invocation_short_name);
}
