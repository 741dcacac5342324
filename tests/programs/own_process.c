/* What a program finds in its process at the start is its own, and nothing of em-run's.
 * no sanitizer: their signal handlers and stacks are there too */
#include "programs.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((constructor)) static void first(void)
{
    show("errno in a constructor", (uint64_t)errno);
    show("an error of the loader's", dlerror() != NULL);
}

static void check_names(int argc, char **argv)
{
    char text[4096] = "", name[16];
    FILE *stream = fopen("/proc/self/cmdline", "r");
    show("command line", stream && fread(text, 1, sizeof text - 1, stream));
    const char *word = text;
    for (int i = 0; i < argc; i++, word += strlen(word) + 1)
        show("same word", strcmp(word, argv[i]) == 0);
    show("name", program_invocation_name == argv[0]);
    show("short name", strcmp(program_invocation_short_name, basename(argv[0])) == 0);
    prctl(PR_GET_NAME, name);
    show("thread name", strncmp(name, basename(argv[0]), sizeof name - 1) == 0);
    if (stream)
        fclose(stream);
}

static void check_signals(void)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("signal %d: %d %d %d\n", number, sigismember(&blocked, number),
               action.sa_handler == SIG_DFL, action.sa_flags);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    show("signal stack", stack.ss_size);
}

int main(int argc, char **argv)
{
    show("first free descriptor", (uint64_t)dup(0));
    printf("getopt: %d %d %d %d\n", optind, opterr, optopt, optarg != NULL);
    /* Only the first call reads the +, which stops at the first word that is no option. */
    char a[] = "-a", b[] = "-b", command[] = "command", *words[] = {command, a, command, b, NULL};
    for (int option; (option = getopt(4, words, "+ab")) != -1;)
        printf("option %c\n", option);
    check_names(argc, argv);
    check_signals();
}
