/* A conservative collector finds its roots in the program's variables, with a value and without.
 * link: gc */
#include "programs.h"

#include <gc.h>

typedef struct node {
    uint64_t value;
    struct node *next;
} node;

static node last;
static node *volatile zeroed, *volatile set = &last;

APART static void push(node *volatile *list, uint64_t value)
{
    node *added = GC_MALLOC(sizeof *added);
    *added = (node){value, *list};
    *list = added;
}

APART static uint64_t sum(const node *list)
{
    uint64_t total = 0;
    for (int left = HOT; list && left; list = list->next, left--)
        total += list->value;
    return total;
}

int main(void)
{
    GC_INIT();
    for (uint64_t i = 0; i < 20000; i++)
        push(i % 2 ? &zeroed : &set, i);
    GC_gcollect();
    for (long i = 0; i < HOT; i++)
        *(node *)GC_MALLOC(sizeof(node)) = (node){1, NULL};
    show("zeroed", sum(zeroed));
    show("set", sum(set));
}
