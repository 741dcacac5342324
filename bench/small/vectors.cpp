/* Algorithms over std::vector. */
#include "bench/small/small.h"

#include <algorithm>
#include <numeric>
#include <vector>

static uint64_t one_round(uint64_t round)
{
    std::vector<uint32_t> items;
    items.reserve(20000);
    for (uint64_t i = 0; i < 20000; i++)
        items.push_back(static_cast<uint32_t>(mix(round, i)));
    uint64_t sum = 0;
    for (uint32_t pass = 0; pass < 200; pass++) {
        std::transform(items.begin(), items.end(), items.begin(),
                       [&](uint32_t x) { return x * 3 + pass; });
        sum += std::accumulate(items.begin(), items.end(), 0U);
        sum += static_cast<uint64_t>(
            std::count_if(items.begin(), items.end(), [](uint32_t x) { return x & 64; }));
    }
    return sum;
}
