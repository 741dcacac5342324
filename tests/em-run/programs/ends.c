/* Calls work() ten times, and then ends in the way that its argument names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WAY(name) if (strcmp(way, name) == 0)

static volatile int divisor = 3;

static void work(void)
{
    divisor = 9 / divisor;
}

static void note(int number)
{
    (void)number;
    (void)!write(STDOUT_FILENO, "handled\n", 8);
}

static void raise_again(int number)
{
    note(number);
    signal(number, SIG_DFL);
    raise(number);
}

static void exit_with_7(int number)
{
    note(number);
    exit(7); // NOLINT(bugprone-signal-handler,cert-*): many programs do
}

static void *allocate_for_ever(void *first)
{
    if (first)
        kill(getpid(), SIGTERM);
    for (;;) {
        void *volatile block = malloc(5000);
        free(block);
    }
}

static void by_signal(const char *way)
{
    pthread_t thread;
    WAY("term") kill(getpid(), SIGTERM);
    WAY("interrupt") signal(SIGINT, SIG_DFL), raise(SIGINT);
    WAY("hangup") signal(SIGHUP, SIG_DFL), raise(SIGHUP);
    WAY("pipe") signal(SIGPIPE, SIG_DFL), raise(SIGPIPE);
    WAY("ignored") signal(SIGTERM, SIG_IGN), raise(SIGTERM);
    WAY("handled") signal(SIGTERM, note), raise(SIGTERM), raise(SIGTERM);
    WAY("raised_again") signal(SIGTERM, raise_again), raise(SIGTERM);
    WAY("handled_once") sysv_signal(SIGTERM, note), raise(SIGTERM), raise(SIGTERM);
    WAY("restored") signal(SIGTERM, signal(SIGTERM, note)), raise(SIGTERM);
    WAY("exit_in_handler") signal(SIGTERM, exit_with_7), raise(SIGTERM);
    WAY("inside_malloc")
    {
        pthread_create(&thread, NULL, allocate_for_ever, &thread);
        allocate_for_ever(NULL);
    }
}

static void by_exec(const char *way)
{
    char shell[] = "sh", flag[] = "-c", text[] = "echo \"$0 $SET\"; exit 6", set[] = "SET=yes";
    char *words[] = {shell, flag, text, NULL}, *environment[] = {set, NULL};
    WAY("execl") execl("/bin/sh", shell, flag, text, "name", NULL);
    WAY("execle") execle("/bin/sh", shell, flag, text, NULL, environment);
    WAY("execlp") execlp("sh", shell, flag, text, NULL);
    WAY("execv") execv("/bin/sh", words);
    WAY("execvp") execvp("sh", words);
    WAY("execveat") execveat(open("/bin", O_RDONLY), "sh", words, environment, 0);
    WAY("fexecve") fexecve(open("/bin/sh", O_RDONLY), words, environment);
}

static void in_child(const char *way)
{
    WAY("vfork")
    {
        if (vfork() == 0) // NOLINT(bugprone-unsafe-functions,clang-analyzer-security.*)
            _exit(0);
        wait(NULL);
    }
    if (strncmp(way, "child_", 6) != 0)
        return;
    if (fork() == 0) {
        WAY("child_term") raise(SIGTERM);
        WAY("child_busy") while (clock() < CLOCKS_PER_SEC / 5) continue;
        by_exec("execv");
    }
    int status;
    wait(&status);
    printf("child %d\n", status);
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    for (int i = 0; i < 10; i++) {
        WAY("failed_exec") execlp("no such program", way, NULL), execl("/", way, NULL);
        if (i == 5)
            in_child(way);
        work();
    }
    printf("this is lost unless exit() is called\n");
    by_signal(way);
    by_exec(way);
    WAY("_exit") _exit(3);
    WAY("_Exit") _Exit(0);
    WAY("quick_exit") at_quick_exit(work), quick_exit(4);
    WAY("killed")
    {
        /* The third file to appear was begun after the work was done. */
        for (int i = 0; i < 2; i++)
            while (unlink("killed.emp") != 0)
                usleep(1000);
        while (access("killed.emp", F_OK) != 0)
            usleep(1000);
        raise(SIGKILL);
    }
    return 5;
}
