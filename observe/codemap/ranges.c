/* Readers are right because every node is valid at every moment. The writer changes a reachable
 * node in only two ways, each published by one store: it appends an entry, or it swaps a child for
 * one with the same first key. Any other change builds new nodes, up to the first ancestor where
 * one of those two will do. Replaced nodes stay as they were until their readers have left.
 *
 * A key is the lowest address under its entry. The tree starts with an empty entry at address 0, so
 * every address has an entry at or below it, and no insertion changes a first key. Nodes are
 * dropped when empty and are never merged. */
#include "observe/codemap/ranges.h"

#include "base/alloc.h"
#include "base/error.h"
#include "observe/readers.h"

#include <inttypes.h>
#include <string.h>

enum { RANGE_FANOUT = 32, RANGE_MAX_HEIGHT = 16, RANGE_RETIRE_BATCH = 64 };

typedef struct emi_range_node {
    emi_range_block retired;
    uint32_t height; /* 0 for a leaf, whose children are ranges */
    _Atomic uint32_t count;
    uintptr_t keys[RANGE_FANOUT];
    _Atomic(emi_range_block *) children[RANGE_FANOUT];
} range_node;

typedef struct range_entry {
    uintptr_t key;
    emi_range_block *child;
} range_entry;

/* Indexed by height. */
typedef struct range_path {
    range_node *nodes[RANGE_MAX_HEIGHT];
    uint32_t indexes[RANGE_MAX_HEIGHT];
    uint32_t top;
} range_path;

/* The last key at or below `address`. Counting has no branch to mispredict, and asks for all of the
 * node's cache lines at once. */
static inline uint32_t range_floor(const range_node *node, uintptr_t address)
{
    uint32_t count = node->count, group = 0;
    for (uint32_t i = 4; i < count; i += 4)
        group += node->keys[i] <= address ? 4 : 0;
    uint32_t index = group;
    for (uint32_t i = group + 1; i < group + 4 && i < count; i++)
        index += node->keys[i] <= address;
    return index;
}

static inline emi_range *range_descend(range_node *node, uintptr_t address, range_path *path)
{
    if (path)
        path->top = node->height;
    for (;;) {
        for (size_t i = 0; i < RANGE_FANOUT; i += 8)
            __builtin_prefetch(&node->children[i]);
        uint32_t index = range_floor(node, address);
        emi_range_block *child = node->children[index];
        if (path) {
            path->nodes[node->height] = node;
            path->indexes[node->height] = index;
        }
        if (node->height == 0)
            return (emi_range *)child;
        node = (range_node *)child;
    }
}

emi_range *emi_ranges_find(emi_ranges *ranges, uintptr_t address)
{
    range_node *root = ranges->root;
    emi_range *range = root ? range_descend(root, address, NULL) : NULL;
    bool holds = range && address - (uintptr_t)range->code.start < range->code.bytes;
    return holds && !range->dead ? range : NULL;
}

static void walk_range_node(range_node *node, void (*visit)(void *, emi_range *), void *context)
{
    for (uint32_t i = 0, count = node->count; i < count; i++) {
        emi_range_block *child = node->children[i];
        if (node->height > 0)
            walk_range_node((range_node *)child, visit, context);
        else if (child && !((emi_range *)child)->dead)
            visit(context, (emi_range *)child);
    }
}

void emi_ranges_walk(emi_ranges *ranges, void (*visit)(void *context, emi_range *range),
                     void *context)
{
    range_node *root = ranges->root;
    if (root)
        walk_range_node(root, visit, context);
}

static void push_retired(emi_range_block **list, size_t *count, emi_range_block *block)
{
    block->next = *list;
    *list = block;
    ++*count;
}

static void free_retired(emi_ranges *ranges, emi_range_block *list, size_t spares_wanted)
{
    for (emi_range_block *next; list; list = next) {
        next = list->next;
        if (list->is_node && ranges->spare_count < spares_wanted)
            push_retired(&ranges->spare, &ranges->spare_count, list);
        else
            emi_free(ranges->allocator, list);
    }
}

static void collect_retired(emi_ranges *ranges)
{
    if (ranges->fresh_count < RANGE_RETIRE_BATCH || !emi_epoch_passed(ranges->waiting_epoch))
        return;
    free_retired(ranges, ranges->waiting, (size_t)2 * RANGE_RETIRE_BATCH);
    ranges->waiting = ranges->fresh;
    ranges->waiting_epoch = emi_epoch_advance();
    ranges->fresh = NULL;
    ranges->fresh_count = 0;
}

/* Sets aside what one change can need, so that no change fails halfway. */
static bool reserve_range_nodes(emi_ranges *ranges)
{
    range_node *root = ranges->root;
    size_t needed = 2 * (root ? (size_t)root->height + 1 : 1) + 2;
    while (ranges->spare_count < needed) {
        range_node *node = emi_new(ranges->allocator, range_node, 1);
        if (!node)
            return false;
        node->retired.is_node = true;
        push_retired(&ranges->spare, &ranges->spare_count, &node->retired);
    }
    return true;
}

static void put_range_entry(range_node *node, uint32_t index, range_entry entry)
{
    node->keys[index] = entry.key;
    atomic_store_explicit(&node->children[index], entry.child, memory_order_relaxed);
}

static range_entry get_range_entry(const range_node *node, uint32_t index)
{
    return (range_entry){node->keys[index],
                         atomic_load_explicit(&node->children[index], memory_order_relaxed)};
}

/* Gives the entry by which a parent is to reach the new node. */
static range_entry build_range_node(emi_ranges *ranges, uint32_t height, const range_entry *entries,
                                    uint32_t count)
{
    range_node *node = (range_node *)ranges->spare;
    ranges->spare = node->retired.next;
    ranges->spare_count--;
    node->height = height;
    atomic_store_explicit(&node->count, count, memory_order_relaxed);
    for (uint32_t i = 0; i < count; i++)
        put_range_entry(node, i, entries[i]);
    return (range_entry){node->keys[0], &node->retired};
}

/* Builds the successors of `node` with `removed` entries at `index` replaced by the `count` in
 * `entries`. Leaves the successors, none to two, in `entries`, and returns how many. */
static uint32_t rebuild_range_node(emi_ranges *ranges, range_node *node, uint32_t index,
                                   uint32_t removed, range_entry entries[2], uint32_t count)
{
    range_entry all[RANGE_FANOUT + 1];
    uint32_t total = 0;
    for (uint32_t i = 0; i < index; i++)
        all[total++] = get_range_entry(node, i);
    for (uint32_t i = 0; i < count; i++)
        all[total++] = entries[i];
    for (uint32_t i = index + removed, end = node->count; i < end; i++)
        all[total++] = get_range_entry(node, i);
    push_retired(&ranges->fresh, &ranges->fresh_count, &node->retired);
    if (total == 0)
        return 0;
    uint32_t first = total > RANGE_FANOUT ? total / 2 : total;
    entries[0] = build_range_node(ranges, node->height, all, first);
    if (first == total)
        return 1;
    entries[1] = build_range_node(ranges, node->height, all + first, total - first);
    return 2;
}

/* Inserts `range` after the entry that `path` ends at, or erases that entry if `range` is NULL. The
 * release stores pair with the loads in range_floor() and range_descend(). */
static void change_ranges(emi_ranges *ranges, const range_path *path, emi_range *range)
{
    range_node *leaf = path->nodes[0];
    range_entry entries[2] = {{0}};
    uint32_t inserted = range != NULL, index = path->indexes[0] + inserted;
    if (range) {
        entries[0] = (range_entry){(uintptr_t)range->code.start, &range->retired};
        if (index == leaf->count && index < RANGE_FANOUT) {
            put_range_entry(leaf, index, entries[0]);
            atomic_store_explicit(&leaf->count, index + 1, memory_order_release);
            return;
        }
    }
    uint32_t count = rebuild_range_node(ranges, leaf, index, !inserted, entries, inserted);
    for (uint32_t height = 1; height <= path->top; height++) {
        range_node *node = path->nodes[height];
        index = path->indexes[height];
        if (count == 1 && entries[0].key == node->keys[index]) {
            atomic_store_explicit(&node->children[index], entries[0].child, memory_order_release);
            return;
        }
        count = rebuild_range_node(ranges, node, index, 1, entries, count);
    }
    if (count == 2)
        entries[0] = build_range_node(ranges, path->top + 1, entries, 2);
    atomic_store_explicit(&ranges->root, (range_node *)entries[0].child, memory_order_release);
}

static bool erase_range(emi_ranges *ranges, emi_range *range)
{
    range_path path;
    if (!reserve_range_nodes(ranges))
        return false;
    range_descend(ranges->root, (uintptr_t)range->code.start, &path);
    change_ranges(ranges, &path, NULL);
    push_retired(&ranges->fresh, &ranges->fresh_count, &range->retired);
    return true;
}

void emi_ranges_remove(emi_ranges *ranges, emi_range *range)
{
    collect_retired(ranges);
    atomic_store_explicit(&range->dead, true, memory_order_release);
    erase_range(ranges, range); /* or else the first insertion to overlap it does */
}

em_status emi_ranges_insert(emi_ranges *ranges, emi_range *range)
{
    uintptr_t start = (uintptr_t)range->code.start, last = start + (range->code.bytes - 1);
    collect_retired(ranges);
    while (reserve_range_nodes(ranges)) {
        if (!ranges->root)
            ranges->root = (range_node *)build_range_node(ranges, 0, &(range_entry){0}, 1).child;
        range_path path;
        emi_range *below = range_descend(ranges->root, last, &path);
        if (!below || (uintptr_t)below->code.start + (below->code.bytes - 1) < start) {
            change_ranges(ranges, &path, range);
            return EM_OK;
        }
        if (!below->dead)
            return emi_fail(EM_ERR_EXISTS,
                            "code %s at %#" PRIxPTR " overlaps %s at %p; unregister that first",
                            range->code.name, start, below->code.name, below->code.start);
        erase_range(ranges, below);
    }
    return emi_fail_memory();
}

static void free_range_tree(emi_ranges *ranges, emi_range_block *block)
{
    if (block && block->is_node)
        for (uint32_t i = 0; i < ((range_node *)block)->count; i++)
            free_range_tree(ranges, ((range_node *)block)->children[i]);
    emi_free(ranges->allocator, block);
}

void emi_ranges_free(emi_ranges *ranges)
{
    free_range_tree(ranges, (emi_range_block *)ranges->root);
    free_retired(ranges, ranges->spare, 0);
    free_retired(ranges, ranges->fresh, 0);
    free_retired(ranges, ranges->waiting, 0);
}
