/* Exit handlers run last first, may add more, and see the status, when exit is called deep down. */
#include "programs.h"

static void added_while_exiting(void)
{
    show("added while exiting", churn(3, HOT));
}

static void first(void)
{
    printf("first, with no newline");
}

static void second(void)
{
    show("second", churn(2, HOT));
    atexit(added_while_exiting);
}

static void with_status(int status, void *text)
{
    show(text, (uint64_t)status);
}

APART static void count_down(long left)
{
    if (left == 0)
        exit(42);
}

int main(void)
{
    atexit(first);
    on_exit(with_status, "status");
    atexit(second);
    for (long left = HOT;; left--)
        count_down(left);
}
