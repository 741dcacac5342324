/* A binary heap in an array that the caller owns. The top item is the first. */
#ifndef EMI_BASE_HEAP_H
#define EMI_BASE_HEAP_H

#include <stdbool.h>
#include <string.h>

typedef struct emi_heap_order {
    size_t item_bytes;
    bool (*is_above)(const void *item, const void *other);
    void (*placed)(void *item, size_t place); /* optional; for items that must be found again */
} emi_heap_order;

static inline void emi_heap_put(const emi_heap_order *order, char *items, size_t place,
                                const void *item)
{
    memmove(items + place * order->item_bytes, item, order->item_bytes);
    if (order->placed)
        order->placed(items + place * order->item_bytes, place);
}

/* Fills the hole at `place`, in a heap of `count` items with the hole, and moves `item` up or down
 * to where it belongs. `item` must lie outside those items. To add, pass the new last place. To
 * remove, pass the place to remove, and the old last item. */
static inline void emi_heap_fill(const emi_heap_order *order, void *heap, size_t count,
                                 size_t place, const void *item)
{
    char *items = heap;
    size_t bytes = order->item_bytes;
    if (place >= count)
        return;
    for (; place && order->is_above(item, items + (place - 1) / 2 * bytes); place = (place - 1) / 2)
        emi_heap_put(order, items, place, items + (place - 1) / 2 * bytes);
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count &&
                 order->is_above(items + (child + 1) * bytes, items + child * bytes);
        if (!order->is_above(items + child * bytes, item))
            break;
        emi_heap_put(order, items, place, items + child * bytes);
    }
    emi_heap_put(order, items, place, item);
}

#endif
