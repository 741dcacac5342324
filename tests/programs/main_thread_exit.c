/* When main leaves by pthread_exit, the process ends with the last of the program's own threads,
 * whatever their names are, and that thread runs the exit handlers.
 * no sanitizer: they cannot join the main thread */
#include "programs.h"

#include <pthread.h>

static pthread_t main_thread, last_thread;

static void at_exit(void)
{
    show("exit handler on the last thread", pthread_equal(pthread_self(), last_thread) != 0);
}

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    show("after main", churn(1, 5L * HOT));
    return unused;
}

int main(void)
{
    atexit(at_exit);
    main_thread = pthread_self();
    pthread_setname_np(main_thread, "em-worker");
    pthread_create(&last_thread, NULL, outlive_main, NULL);
    pthread_setname_np(main_thread, "renamed");
    pthread_exit(NULL);
}
