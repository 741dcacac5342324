/* Builds, walks and frees binary trees. */
#include "bench/small/small.h"

typedef struct tree {
    struct tree *left, *right;
} tree;

static tree *grow(int depth)
{
    tree *made = malloc(sizeof *made);
    require(made, "allocate");
    made->left = depth ? grow(depth - 1) : NULL;
    made->right = depth ? grow(depth - 1) : NULL;
    return made;
}

static uint64_t fell(tree *top)
{
    uint64_t count = top->left ? 1 + fell(top->left) + fell(top->right) : 1;
    free(top);
    return count;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = round;
    for (int i = 0; i < 40; i++)
        sum += fell(grow((int)opaque(10)));
    return sum;
}
