#include "process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- exit() during a compile ---- */

typedef int at_exit_function(void (*function)(void *), void *argument, void *handle);
at_exit_function __cxa_atexit;

static bool belongs_to_llvm(void *handle)
{
    struct dl_find_object object;
    return _dl_find_object(handle, &object) == 0 && strstr(object.dlfo_link_map->l_name, "libLLVM");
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

/* ---- pthread_exit() in main ---- */

enum { POLL_MICROSECONDS = 2000 };

static bool is_ours(const char *task)
{
    char path[PATH_MAX], name[4] = "em-"; /* a thread that has just ended counts as ours */
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task);
    FILE *stream = fopen(path, "re");
    if (stream) {
        if (!fgets(name, sizeof name, stream))
            strcpy(name, "em-");
        fclose(stream);
    }
    return strcmp(name, "em-") == 0;
}

static bool program_has_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    bool found = !tasks;
    for (const struct dirent *task; !found && (task = readdir(tasks));)
        found = task->d_name[0] != '.' && strtol(task->d_name, NULL, 10) != gettid() &&
                !is_ours(task->d_name);
    if (tasks)
        closedir(tasks);
    return found;
}

static pthread_key_t main_key;

/* It lets the program's key destructors have their turns first. */
static void outlive_main(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS - 2) {
        pthread_setspecific(main_key, (char *)round + 1);
        return;
    }
    while (program_has_threads())
        usleep(POLL_MICROSECONDS);
    exit(0);
}

void end_with_last_thread(void)
{
    if (pthread_key_create(&main_key, outlive_main) == 0)
        pthread_setspecific(main_key, (void *)1);
}
