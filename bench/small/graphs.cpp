/* Finds shortest paths with a priority queue, over vectors whose bounds are checked. */
#include "bench/small/small.h"

#include <queue>
#include <utility>
#include <vector>

struct road {
    unsigned to, length;
};

static uint64_t one_round(uint64_t round)
{
    const unsigned count = 4000;
    std::vector<std::vector<road>> roads(count);
    for (unsigned i = 0; i < 5 * count; i++) {
        uint64_t bits = mix(mix(round, i), i);
        roads.at(i % count).push_back({unsigned(bits % count), unsigned(bits >> 56)});
    }
    std::vector<unsigned> distances(count, ~0U);
    using stop = std::pair<unsigned, unsigned>;
    std::priority_queue<stop, std::vector<stop>, std::greater<>> waiting;
    uint64_t sum = 0;
    for (waiting.emplace(0, 0); !waiting.empty();) {
        auto [distance, town] = waiting.top();
        waiting.pop();
        if (distances.at(town) != ~0U)
            continue;
        sum += distances.at(town) = distance;
        for (const road &each : roads.at(town))
            if (distances.at(each.to) == ~0U)
                waiting.emplace(distance + each.length, each.to);
    }
    return sum;
}
