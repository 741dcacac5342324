/* std::sort and a priority queue. */
#include "bench/small/small.h"

#include <algorithm>
#include <queue>
#include <vector>

static uint64_t one_round(uint64_t round)
{
    std::vector<std::pair<uint32_t, uint32_t>> items;
    std::priority_queue<uint64_t> queue;
    for (uint32_t i = 0; i < 15000; i++) {
        items.emplace_back(mix(round, i) % 1000, i);
        queue.push(mix(i, round));
        if (i % 3 == 0)
            queue.pop();
    }
    std::sort(items.begin(), items.end());
    return items[99].second + queue.top();
}
