/* The order of constructors, main, exit handlers and destructors, each of which runs hot code. */
#include "programs.h"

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

int main(void)
{
    step("main");
    return 3;
}
