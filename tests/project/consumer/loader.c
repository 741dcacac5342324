/* Runs the main of a shared object on a thread that outlives the object, and then forks. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *load_and_run(void *path)
{
    void *object = dlopen(path, RTLD_NOW);
    if (!object) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    int (*run)(void) = (int (*)(void))dlsym(object, "main");
    if (run() != 0 || dlclose(object) != 0)
        exit(1);
    return NULL;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, load_and_run, argv[i]);
        pthread_join(thread, NULL);
    }
    if (fork() == 0)
        _exit(0);
    return 0;
}
