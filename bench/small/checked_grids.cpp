// Blurs a grid with checked accesses. Only its destructor, which is cold, sees the grid's address.
#include "bench/small/small.h"

#include <numeric>
#include <vector>

struct grid {
    std::vector<int> cells;
    int side;
    explicit grid(int given) : cells(static_cast<size_t>(given) * given), side(given)
    {
    }
    int &at(int y, int x)
    {
        return cells.at(y * side + x);
    }
};

static uint64_t one_round(uint64_t round)
{
    grid from(static_cast<int>(opaque(128))), to(128);
    std::iota(from.cells.begin(), from.cells.end(), static_cast<int>(round));
    uint64_t sum = 0;
    for (int pass = 0; pass < 150; pass++) {
        for (int y = 1; y < 127; y++)
            for (int x = 1; x < 127; x++)
                to.at(y, x) = (from.at(y - 1, x) + from.at(y, x + 1)) & 1023;
        sum += std::accumulate(to.cells.begin(), to.cells.end(), 0);
    }
    return sum;
}
