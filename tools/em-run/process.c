#include "process.h"

#include "operators.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- exit() during a compile ---- */

typedef int at_exit_function(void (*function)(void *), void *argument, void *handle);
at_exit_function __cxa_atexit;

extern void *__dso_handle;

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

/* ---- Stacks ---- */

/* The kernel leaves at least 128 MiB free below the main stack. */
enum { STACK_GROWTH = 8, MOST_STACK_BYTES = 120 << 20 };

void enlarge_stacks(void)
{
    struct rlimit space, given;
    if (getrlimit(RLIMIT_AS, &space) != 0 || space.rlim_cur != RLIM_INFINITY ||
        getrlimit(RLIMIT_STACK, &given) != 0 || given.rlim_cur >= MOST_STACK_BYTES)
        return;
    rlim_t bytes = given.rlim_cur * STACK_GROWTH;
    bytes = bytes < MOST_STACK_BYTES ? bytes : MOST_STACK_BYTES;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);

    /* One read at its far end extends the main stack for good, so the limit, which children
     * inherit, can be put back. A system call does the reading, since it cannot fault. */
    if (setrlimit(RLIMIT_STACK, &(struct rlimit){bytes, given.rlim_max}) != 0)
        return;
    (void)!access((char *)((uintptr_t)__builtin_frame_address(0) - bytes + given.rlim_cur / 2),
                  F_OK);
    setrlimit(RLIMIT_STACK, &given);
}

/* ---- pthread_exit() in main ---- */

enum { POLL_MICROSECONDS = 2000, NAME_BYTES = 32 };

/* Empty if the thread has ended. */
static void read_name(long thread, char name[NAME_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/comm", thread);
    FILE *stream = fopen(path, "re");
    if (!stream || !fgets(name, NAME_BYTES, stream))
        name[0] = '\0';
    if (stream)
        fclose(stream);
}

/* libem names its threads em-SOMETHING, and the program's inherit the main thread's name. */
static bool program_has_threads(void)
{
    char main_name[NAME_BYTES], name[NAME_BYTES];
    read_name(getpid(), main_name);
    DIR *tasks = opendir("/proc/self/task");
    bool found = !tasks;
    for (const struct dirent *task; !found && (task = readdir(tasks));) {
        long thread = strtol(task->d_name, NULL, 10);
        if (thread == 0 || thread == getpid() || thread == gettid())
            continue;
        read_name(thread, name);
        found = strncmp(name, "em-", 3) != 0 || strcmp(name, main_name) == 0;
    }
    if (tasks)
        closedir(tasks);
    return found;
}

/* The main thread stays listed after it ends, as a zombie that has lost its executable. */
static void *exit_when_alone(void *unused)
{
    (void)unused;
    while (access("/proc/self/exe", F_OK) == 0 || program_has_threads())
        usleep(POLL_MICROSECONDS);
    exit(0);
}

static void start_watching(void *unused)
{
    (void)unused;
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t watcher; /* it runs the program's exit handlers, so it is no thread of libem's */
    __real_pthread_create(&watcher, &attributes, exit_when_alone, NULL);
    pthread_attr_destroy(&attributes);
}

static pthread_key_t main_thread_key;

static void mark_main_thread(void)
{
    pthread_setspecific(main_thread_key, &main_thread_key);
}

/* Whichever thread forks is the main thread of the child. */
void end_with_last_thread(void)
{
    if (pthread_key_create(&main_thread_key, start_watching) != 0)
        return;
    mark_main_thread();
    pthread_atfork(NULL, NULL, mark_main_thread);
}
