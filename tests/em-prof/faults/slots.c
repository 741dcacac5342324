/* Divides by sizes that are all different, so that no guard helps. */
#include <stdio.h>

static unsigned long sizes[16];

static unsigned long slot(unsigned long hash, int table)
{
    return hash % sizes[table];
}

int main(int argc, char **argv)
{
    (void)argv;
    unsigned long hash = 1;
    for (int table = 0; table < 16; table++)
        sizes[table] = (unsigned long)argc << (table + 3);
    for (int i = 0; i < 1000000; i++)
        hash = hash * 31 + slot(hash, i % 16);
    printf("%lu\n", hash);
}
