/* Once a process has a second thread, as libem's make it, glibc's malloc takes a lock for all but
 * seven blocks of each size. That can double the time of a program with no threads of its own, and
 * the number cannot be raised after the start. So more blocks are kept here, in front of it.
 *
 * To glibc a kept block is still in use, so any library may free or resize what comes from here. */
#include "blocks.h"

#include "messages.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* glibc puts a block's size before it, in a word that the size includes. */
enum { HEADER_BYTES = 8, STEP_BYTES = 16, LEAST_BYTES = 32, IS_MAPPED = 2, FLAGS = 7 };
enum { MOST_BYTES = 1024, MOST_ASKED = MOST_BYTES - HEADER_BYTES, MOST_KEPT_BYTES = 1 << 20 };

typedef struct kept_block {
    uintptr_t next; /* disguised, so that a stray write cannot choose the next allocation */
    uintptr_t mark; /* which shows a second free */
} kept_block;

static _Thread_local struct {
    kept_block *first[MOST_BYTES / STEP_BYTES + 1]; /* by size */
    size_t room;                                    /* in bytes; none until the first free */
    bool ended;
} own;

static bool is_keeping;
static pthread_key_t thread_end;

/* ---- The lists ---- */

static uintptr_t disguise(const kept_block *holder, uintptr_t next)
{
    enum { PAGE_BITS = 12 };
    return next ^ (uintptr_t)holder >> PAGE_BITS;
}

static uintptr_t mark_of(const kept_block *block)
{
    return ~(uintptr_t)block ^ (uintptr_t)&own;
}

static size_t size_for(size_t bytes)
{
    size_t size = (bytes + HEADER_BYTES + STEP_BYTES - 1) & -(size_t)STEP_BYTES;
    return size < LEAST_BYTES ? LEAST_BYTES : size;
}

/* Zero unless the block can be kept. What is not a block at all is left for glibc to report. */
static size_t size_of(const void *block)
{
    if (!is_keeping || !block || (uintptr_t)block % STEP_BYTES)
        return 0;
    size_t header = ((const size_t *)block)[-1], size = header & ~(size_t)FLAGS;
    return header & (IS_MAPPED | STEP_BYTES / 2) || size < LEAST_BYTES || size > MOST_BYTES ? 0
                                                                                            : size;
}

static void *pop(size_t size)
{
    kept_block *block = own.first[size / STEP_BYTES];
    if (block) {
        own.first[size / STEP_BYTES] = (kept_block *)disguise(block, block->next);
        own.room += size;
        block->mark = 0;
    }
    return block;
}

static void push(kept_block *block, size_t size)
{
    *block = (kept_block){disguise(block, (uintptr_t)own.first[size / STEP_BYTES]), mark_of(block)};
    own.first[size / STEP_BYTES] = block;
    own.room -= size;
}

static void release_all(void)
{
    for (size_t size = LEAST_BYTES; size <= MOST_BYTES; size += STEP_BYTES)
        for (void *block; (block = pop(size));)
            free(block);
}

static void end_thread(void *unused)
{
    (void)unused;
    release_all();
    own.room = 0;
    own.ended = true;
}

static void refuse_second_free(const kept_block *block, size_t size)
{
    for (const kept_block *each = own.first[size / STEP_BYTES]; each;
         each = (const kept_block *)disguise(each, each->next)) {
        if (each == block) {
            say("em-run", "the program freed the block at %p twice", (const void *)block);
            abort();
        }
    }
}

/* Starting afresh when full lets glibc join the blocks, and drops sizes that are no longer used. */
__attribute__((noinline)) static void give_slowly(kept_block *block, size_t size)
{
    if (block->mark == mark_of(block))
        refuse_second_free(block, size);
    if (own.room < size) {
        int saved_errno = errno;
        release_all();
        own.room = !own.ended && pthread_setspecific(thread_end, &own) == 0 ? MOST_KEPT_BYTES : 0;
        errno = saved_errno;
    }
    if (own.room)
        push(block, size);
    else
        free(block);
}

/* ---- What the program calls ---- */

void *take_block(size_t bytes)
{
    void *block = bytes <= MOST_ASKED ? pop(size_for(bytes)) : NULL;
    return block ? block : malloc(bytes);
}

void give_block(void *block)
{
    size_t size = size_of(block);
    if (!size)
        free(block);
    else if (own.room < size || ((kept_block *)block)->mark == mark_of(block))
        give_slowly(block, size);
    else
        push(block, size);
}

static void *take_zeroed(size_t count, size_t each)
{
    void *block = count <= MOST_ASKED && each <= MOST_ASKED && count * each <= MOST_ASKED
                      ? pop(size_for(count * each))
                      : NULL;
    return block ? memset(block, 0, count * each) : calloc(count, each);
}

/* Like glibc, this never moves a block to shrink it. */
static void *resize_block(void *old, size_t bytes)
{
    if (!old)
        return take_block(bytes);
    size_t size = bytes - 1 < MOST_ASKED ? size_of(old) : 0; /* realloc() frees for zero */
    if (size == size_for(bytes))
        return old;
    void *block = size && size < size_for(bytes) ? pop(size_for(bytes)) : NULL;
    if (!block)
        return realloc(old, bytes);
    memcpy(block, old, size - HEADER_BYTES);
    give_block(old);
    return block;
}

static int trim(size_t spare_bytes)
{
    release_all();
    return malloc_trim(spare_bytes);
}

/* ---- Starting ---- */

/* valgrind leaves the address of malloc as it is, but gives blocks of exactly the size asked for.
 */
static bool is_malloc_of_glibc(void)
{
    void *library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), *block = malloc(1);
    bool is_own = library && dlsym(library, "malloc") == dlsym(RTLD_DEFAULT, "malloc") &&
                  dlsym(library, "free") == dlsym(RTLD_DEFAULT, "free") &&
                  malloc_usable_size(block) == LEAST_BYTES - HEADER_BYTES;
    free(block);
    return is_own;
}

/* Whoever sets glibc's own count, as to find a fault, gets just that. */
void start_keeping_blocks(void)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    is_keeping = !(tunables && strstr(tunables, "glibc.malloc.tcache_count=")) &&
                 is_malloc_of_glibc() && pthread_key_create(&thread_end, end_thread) == 0;
}

bool keeps_blocks(void)
{
    return is_keeping;
}

void offer_blocks(em_llvm *engine)
{
    if (!is_keeping)
        return;
    require(em_llvm_define(engine, "malloc", (void *)(uintptr_t)take_block));
    require(em_llvm_define(engine, "free", (void *)(uintptr_t)give_block));
    require(em_llvm_define(engine, "calloc", (void *)(uintptr_t)take_zeroed));
    require(em_llvm_define(engine, "realloc", (void *)(uintptr_t)resize_block));
    require(em_llvm_define(engine, "malloc_trim", (void *)(uintptr_t)trim));
}
