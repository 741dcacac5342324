/* Blocks of every small size go between threads, libc and the program, and keep their contents. */
#include "programs.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>

enum { SLOTS = 6000, MOST_BYTES = 1100, THREADS = 4 }; /* the slots hold over a megabyte */

static struct slot {
    unsigned char *block;
    size_t bytes;
} slots[SLOTS];
static uint64_t sum;

static void renew(struct slot *slot, uint64_t random)
{
    size_t bytes = 1 + (random >> 8) % MOST_BYTES, known = 0;
    if (random % 4 == 0) {
        known = slot->bytes < bytes ? slot->bytes : bytes;
        void *old = slot->block;
        slot->block = realloc(old, bytes);
    } else if (random % 4 == 1) {
        slot->block = reallocarray(slot->block, bytes, 1); /* inside libc */
    } else {
        free(slot->block);
        known = random % 4 == 2 ? bytes : 0;
        slot->block = known ? calloc(bytes, 1) : malloc(bytes);
    }
    if (!slot->block || malloc_usable_size(slot->block) < bytes)
        abort();
    if (known)
        sum = mix(sum, slot->block[0] + slot->block[known - 1]);
    memset(slot->block, (int)(random >> 40), slot->bytes = bytes);
}

static void *work(void *unused)
{
    for (long i = 1; i <= HOT / 5; i++) {
        renew(&slots[mix(sum, (uint64_t)i) % SLOTS], mix(sum, (uint64_t)-i));
        for (int k = 0; i % (HOT / 15) == 0 && k < SLOTS; k++) {
            sum = mix(sum, slots[k].block ? slots[k].block[slots[k].bytes - 1] : 0);
            free(slots[k].block);
            slots[k] = (struct slot){0};
        }
    }
    return unused;
}

int main(void)
{
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
        work(NULL);
        show("contents", sum);
    }
}
