/* An ordered map and a hashed one. */
#include "bench/small/small.h"

#include <map>
#include <unordered_map>

static uint64_t one_round(uint64_t round)
{
    std::map<uint64_t, uint64_t> ordered;
    std::unordered_map<uint64_t, uint64_t> hashed;
    for (uint64_t i = 0; i < 20000; i++) {
        ordered[mix(round, i) % 500] += i;
        hashed[mix(i, round) % 3000]++;
    }
    return ordered.begin()->second + hashed.size();
}
