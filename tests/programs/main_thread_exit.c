/* When main leaves by pthread_exit, the process ends with the last of the program's own threads. */
#include "programs.h"

#include <pthread.h>

static pthread_t main_thread;

static void at_exit(void)
{
    puts("exit handler");
}

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    show("after main", churn(1, 5L * HOT));
    return unused;
}

int main(void)
{
    pthread_t thread;
    atexit(at_exit);
    main_thread = pthread_self();
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}
