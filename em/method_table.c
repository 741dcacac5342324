/* The loaded methods, by the host's handle. This is the only file that knows how uthash lays a
 * table out: it chooses the order of the items, and when and how the buckets change. */
#include "em/core.h"

/* A resize visits every method, so it takes a long step: to 4 times the buckets, or a quarter. */
enum { TABLE_MOST_PER_BUCKET = 2, TABLE_LOG2_STEP = 2, TABLE_MOST_BUCKETS_EACH = 16 };

/* Hosts tend to meet their functions in the order that they allocated them, so handles in one
 * 64 KiB block get buckets in a row, and the processor's prefetcher follows. A bucket stands for
 * 128 bytes, about the size of a function object, or for 16 once handles have proved denser. */
static unsigned table_hash_locked(const em_manager *manager, const void *handle)
{
    const uintptr_t near = 0xfff0;
    uintptr_t offset = ((uintptr_t)handle & near) >> (manager->dense_handles ? 4 : 7);
    return (unsigned)(emi_mix((uintptr_t)handle & ~near) + offset);
}

static UT_hash_bucket *table_bucket_locked(const em_manager *manager, unsigned hash)
{
    const UT_hash_table *table = manager->methods->hh.tbl;
    return &table->buckets[hash & (table->num_buckets - 1)];
}

/* uthash has no use for a bucket's `expand_mult` in a table that it may not expand. Here each item
 * sets one bit of it, so that a new handle is seen to be new without a walk along the chain. A bit
 * that outlives its item only costs that walk. */
static unsigned table_bit(const void *handle)
{
    return 1U << (emi_mix((uintptr_t)handle) & 31);
}

void emi_table_prefetch_locked(const em_manager *manager, const void *handle)
{
    if (manager->methods)
        __builtin_prefetch(table_bucket_locked(manager, table_hash_locked(manager, handle)));
}

emi_method *emi_method_find_locked(em_manager *manager, const void *handle)
{
    unsigned hash = table_hash_locked(manager, handle);
    emi_method *method = NULL;
    if (manager->methods && table_bucket_locked(manager, hash)->expand_mult & table_bit(handle))
        HASH_FIND_BYHASHVALUE(hh, manager->methods, &handle, sizeof handle, hash, method);
    return method;
}

/* Even in a full table, a method shares its bucket with only about two others by chance. */
static bool table_is_crowded(const UT_hash_table *table)
{
    enum { MOST_COMPANY = 5 };
    uint64_t company = 0;
    for (unsigned i = 0; i < table->num_buckets; i++)
        company += (uint64_t)table->buckets[i].count * table->buckets[i].count;
    return company > (uint64_t)MOST_COMPANY * table->num_items;
}

/* uthash would follow each bucket's chain, and miss the cache at every step. The items' own order
 * is mostly that of their addresses. Without memory, the table stays as it is. */
static void table_resize_locked(em_manager *manager, unsigned log2_buckets)
{
    enum { LOOKAHEAD = 16 };
    UT_hash_table *table = manager->methods->hh.tbl;
    unsigned mask = (1U << log2_buckets) - 1;
    UT_hash_bucket *buckets = emi_new(&manager->allocator, UT_hash_bucket, (size_t)mask + 1);
    if (!buckets)
        return;
    manager->dense_handles |= table_is_crowded(table);
    emi_method *method = manager->methods, *ahead = method;
    for (size_t step = 0; method; step++) {
        if (ahead) {
            ahead->hh.hashv = table_hash_locked(manager, ahead->base.handle);
            __builtin_prefetch(&buckets[ahead->hh.hashv & mask]);
            ahead = ahead->hh.next;
        }
        if (step < LOOKAHEAD)
            continue;
        UT_hash_bucket *bucket = &buckets[method->hh.hashv & mask];
        method->hh.hh_next = bucket->hh_head;
        bucket->hh_head = &method->hh;
        bucket->count++;
        bucket->expand_mult |= table_bit(method->base.handle);
        method = method->hh.next;
    }
    emi_free(&manager->allocator, table->buckets);
    table->buckets = buckets;
    table->num_buckets = mask + 1;
    table->log2_num_buckets = log2_buckets;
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

/* A chain's back links are only set for a removal, since keeping them would cost each addition a
 * second cache miss. So uthash is shown an empty bucket, and the chain is hung on afterwards. */
bool emi_table_add_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    unsigned hash = table_hash_locked(manager, method->base.handle);
    UT_hash_handle *chain = NULL;
    if (manager->methods) {
        chain = table_bucket_locked(manager, hash)->hh_head;
        table_bucket_locked(manager, hash)->hh_head = NULL;
    }
    HASH_ADD_BYHASHVALUE(hh, manager->methods, base.handle, sizeof method->base.handle, hash,
                         method);
    if (!emi_hash_added(method)) /* only the first can fail */
        return false;
    method->hh.hh_next = chain;
    table_bucket_locked(manager, hash)->expand_mult |= table_bit(method->base.handle);
    table_join_module_locked(method, (emi_module *)method->base.module);
    UT_hash_table *table = method->hh.tbl;
    table->noexpand = 1;
    if (table->num_items / TABLE_MOST_PER_BUCKET >= table->num_buckets)
        table_resize_locked(manager, table->log2_num_buckets + TABLE_LOG2_STEP);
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
    UT_hash_bucket *bucket = table_bucket_locked(manager, method->hh.hashv);
    method->hh.hh_prev = NULL;
    for (UT_hash_handle *at = bucket->hh_head; at != &method->hh; at = at->hh_next)
        method->hh.hh_prev = at;
    if (bucket->count == 1)
        bucket->expand_mult = 0;
    HASH_DEL(manager->methods, method);
    const UT_hash_table *table = manager->methods ? manager->methods->hh.tbl : NULL;
    if (table && table->num_buckets > HASH_INITIAL_NUM_BUCKETS &&
        table->num_items < table->num_buckets / TABLE_MOST_BUCKETS_EACH)
        table_resize_locked(manager, table->log2_num_buckets - TABLE_LOG2_STEP);
}

/* The methods that await a reclaim are indexed only when somebody asks for one. */
typedef struct emi_tombstone {
    UT_hash_handle hh;
    emi_method *method;
} emi_tombstone;

void emi_table_forget_dead_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_tombstone *tombstone = method->dead.tombstone;
    if (!tombstone)
        return;
    HASH_DEL(manager->tombstones, tombstone);
    emi_free(allocator, tombstone);
    method->dead.tombstone = NULL;
}

static emi_method *table_entombed_locked(const em_manager *manager, const void *handle)
{
    emi_tombstone *found;
    HASH_FIND(hh, manager->tombstones, &handle, sizeof handle, found);
    return found ? found->method : NULL;
}

static bool table_entomb_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_method *older = table_entombed_locked(manager, method->base.handle);
    if (older)
        emi_table_forget_dead_locked(manager, older);
    emi_tombstone *tombstone = emi_new(allocator, emi_tombstone, 1);
    if (!tombstone)
        return false;
    tombstone->method = method;
    HASH_ADD_KEYPTR(hh, manager->tombstones, &method->base.handle, sizeof(void *), tombstone);
    if (!emi_hash_added(tombstone)) {
        emi_free(allocator, tombstone);
        return false;
    }
    method->dead.tombstone = tombstone;
    manager->entombed_mark = method->dead.mark;
    return true;
}

/* The newest that had the handle. */
emi_method *emi_table_find_dead_locked(em_manager *manager, const void *handle)
{
    emi_method *first = manager->dead_methods, *fresh = NULL;
    while (fresh != first && (fresh ? fresh : first)->dead.prev->dead.mark > manager->entombed_mark)
        fresh = (fresh ? fresh : first)->dead.prev;
    while (fresh && table_entomb_locked(manager, fresh))
        fresh = fresh->dead.next;
    emi_method *found = table_entombed_locked(manager, handle);
    for (; fresh; fresh = fresh->dead.next) /* there was no memory for these */
        found = fresh->base.handle == handle ? fresh : found;
    return found;
}
