/* The order of constructors, main, exit handlers and destructors, each of which runs hot code. */
#include "programs.h"

#include <unistd.h>

static uint64_t state;

static void step(const char *name)
{
    state = churn(state, HOT);
    show(name, state);
}

static void handler_of_a_constructor(void)
{
    step("handler of a constructor");
}

__attribute__((constructor)) static void plain_constructor(void)
{
    step("constructor");
    atexit(handler_of_a_constructor);
}

__attribute__((constructor(300))) static void late_constructor(void)
{
    step("constructor 300");
}

__attribute__((constructor(200))) static void early_constructor(void)
{
    step("constructor 200");
}

__attribute__((constructor)) static void curious_constructor(int argc, char **argv, char **envp)
{
    printf("%d arguments, ending in %s\n", argc, argc > 1 ? argv[argc - 1] : "");
    show("environment", envp == environ);
    setenv("SET_BY_A_CONSTRUCTOR", "", 1);
}

__attribute__((destructor(200))) static void last_destructor(void)
{
    step("destructor 200");
}

__attribute__((destructor)) static void plain_destructor(void)
{
    step("destructor");
}

__attribute__((destructor)) static void second_plain_destructor(void)
{
    step("second destructor");
}

int main(int argc, char **argv, char **envp)
{
    show("main's arguments", argv[argc] == NULL && envp == environ);
    step("main");
    return 3;
}
