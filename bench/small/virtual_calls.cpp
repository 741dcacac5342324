/* Virtual calls on objects of three classes. */
#include "bench/small/small.h"

#include <memory>
#include <vector>

namespace
{
struct shape {
    virtual ~shape() = default;
    virtual uint64_t area(uint64_t scale) const = 0;
};

template <int sides> struct polygon : shape {
    uint64_t area(uint64_t scale) const override
    {
        return scale * sides + 1;
    }
};
} // namespace

static uint64_t one_round(uint64_t round)
{
    std::vector<std::unique_ptr<shape>> shapes;
    for (int i = 0; i < 100; i++) {
        shapes.push_back(std::make_unique<polygon<3>>());
        shapes.push_back(std::make_unique<polygon<4>>());
        if (i % 4 == 0)
            shapes.push_back(std::make_unique<polygon<6>>());
    }
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 2000; i++)
        for (const auto &each : shapes)
            sum += each->area(i + round);
    return sum;
}
