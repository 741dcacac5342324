#include "base/alloc.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

static void *libc_allocate(void *context, size_t bytes)
{
    (void)context;
    return malloc(bytes);
}

static void libc_release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

em_status emi_allocator_init(em_allocator *ours, const em_allocator *theirs)
{
    static const em_allocator libc = {sizeof libc, NULL, libc_allocate, libc_release};
    em_status status = emi_read_sized(ours, sizeof *ours, theirs ? theirs : &libc, "em_allocator");
    if (status == EM_OK && (!ours->allocate || !ours->release))
        return emi_fail(EM_ERR_ARGUMENT, "an allocator needs both allocate and release");
    return status;
}

void *emi_alloc(const em_allocator *allocator, size_t count, size_t item_bytes)
{
    size_t bytes;
    void *memory = NULL;
    if (!__builtin_mul_overflow(count, item_bytes, &bytes))
        memory = allocator->allocate(allocator->context, bytes ? bytes : 1);
    if (!memory) {
        emi_set_error("out of memory");
        return NULL;
    }
    return memset(memory, 0, bytes);
}

void emi_free(const em_allocator *allocator, void *memory)
{
    if (memory)
        allocator->release(allocator->context, memory);
}

char *emi_strdup(const em_allocator *allocator, const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = emi_new(allocator, char, bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

bool emi_reserve(const em_allocator *allocator, void *items_address, size_t *capacity,
                 size_t needed, size_t item_bytes)
{
    void *items;
    memcpy((void *)&items, items_address, sizeof items);
    if (items && needed <= *capacity)
        return true;
    size_t larger = *capacity * 2 > needed ? *capacity * 2 : needed;
    void *moved = emi_alloc(allocator, larger, item_bytes);
    if (!moved)
        return false;
    if (items)
        memcpy(moved, items, *capacity * item_bytes);
    emi_free(allocator, items);
    memcpy(items_address, (void *)&moved, sizeof moved);
    *capacity = larger;
    return true;
}
