/* The loaded methods, by the host's handle. This is the only file that knows how uthash lays a
 * table out: it chooses the order of the items, and when and how the buckets grow. */
#include "em/core.h"

enum { TABLE_MOST_PER_BUCKET = 2, TABLE_LOOKAHEAD = 16 };

/* Hosts tend to meet their functions in the order that they allocated them, so handles that are
 * close get buckets that are close. No two in one 64 KiB block get the same hash. */
static unsigned table_hash(const void *handle)
{
    const uintptr_t near = 0xfff0;
    return (unsigned)(emi_mix((uintptr_t)handle & ~near) + (((uintptr_t)handle & near) >> 4));
}

static UT_hash_bucket *table_bucket_locked(const em_manager *manager, unsigned hash)
{
    const UT_hash_table *table = manager->methods->hh.tbl;
    return &table->buckets[hash & (table->num_buckets - 1)];
}

/* uthash has no use for a bucket's `expand_mult` in a table that it may not expand. Here each item
 * sets one bit of it, so that a new handle is seen to be new without a walk along the chain. A bit
 * that outlives its item only costs that walk. */
static unsigned table_bit(unsigned hash)
{
    return 1U << (hash * 0x9e3779b9U >> 27);
}

void emi_table_prefetch_locked(const em_manager *manager, const void *handle)
{
    if (manager->methods)
        __builtin_prefetch(table_bucket_locked(manager, table_hash(handle)));
}

emi_method *emi_method_find_locked(em_manager *manager, const void *handle)
{
    unsigned hash = table_hash(handle);
    emi_method *method = NULL;
    if (manager->methods && table_bucket_locked(manager, hash)->expand_mult & table_bit(hash))
        HASH_FIND_BYHASHVALUE(hh, manager->methods, &handle, sizeof handle, hash, method);
    return method;
}

/* uthash would follow each bucket's chain, and miss the cache at every step. The items' own order
 * is mostly that of their addresses. Without memory, chains just get longer. */
static void table_grow_locked(em_manager *manager)
{
    UT_hash_table *table = manager->methods->hh.tbl;
    unsigned mask = 2 * table->num_buckets - 1;
    UT_hash_bucket *buckets = emi_new(&manager->allocator, UT_hash_bucket, (size_t)mask + 1);
    if (!buckets)
        return;
    emi_method *method = manager->methods, *ahead = method;
    for (size_t step = 0; method; step++) {
        if (ahead) {
            __builtin_prefetch(&buckets[ahead->hh.hashv & mask]);
            ahead = ahead->hh.next;
        }
        if (step < TABLE_LOOKAHEAD)
            continue;
        UT_hash_bucket *bucket = &buckets[method->hh.hashv & mask];
        method->hh.hh_prev = NULL;
        method->hh.hh_next = bucket->hh_head;
        if (bucket->hh_head)
            bucket->hh_head->hh_prev = &method->hh;
        bucket->hh_head = &method->hh;
        bucket->count++;
        bucket->expand_mult |= table_bit(method->hh.hashv);
        method = method->hh.next;
    }
    emi_free(&manager->allocator, table->buckets);
    table->buckets = buckets;
    table->num_buckets *= 2;
    table->log2_num_buckets++;
}

/* Moves the newest method, in the table's own order, up behind the others of its module. A module
 * then needs no list, which would cost each method two more pointers. */
static void table_join_module_locked(emi_method *method, emi_module *module)
{
    emi_method *last = module->last, *before = method->hh.prev;
    if (last && before && last != before) {
        before->hh.next = NULL;
        method->hh.tbl->tail = &before->hh;
        method->hh.prev = last;
        method->hh.next = last->hh.next;
        ((emi_method *)last->hh.next)->hh.prev = method;
        last->hh.next = method;
    }
    module->first = last ? module->first : method;
    module->last = method;
}

bool emi_table_add_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    HASH_ADD_BYHASHVALUE(hh, manager->methods, base.handle, sizeof method->base.handle,
                         table_hash(method->base.handle), method);
    if (!emi_hash_added(method))
        return false;
    table_join_module_locked(method, (emi_module *)method->base.module);
    UT_hash_bucket *bucket = table_bucket_locked(manager, method->hh.hashv);
    bucket->expand_mult =
        (bucket->count > 1 ? bucket->expand_mult : 0) | table_bit(method->hh.hashv);
    UT_hash_table *table = method->hh.tbl;
    table->noexpand = 1;
    if (table->num_items / TABLE_MOST_PER_BUCKET >= table->num_buckets)
        table_grow_locked(manager);
    return true;
}

void emi_table_remove_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_module *module = (emi_module *)method->base.module;
    if (module->first == module->last)
        module->first = module->last = NULL;
    else if (module->first == method)
        module->first = method->hh.next;
    else if (module->last == method)
        module->last = method->hh.prev;
    HASH_DEL(manager->methods, method);
}
