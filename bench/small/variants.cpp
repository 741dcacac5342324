// Visits variants that are held by shared pointers.
#include "bench/small/small.h"

#include <memory>
#include <variant>
#include <vector>

using value = std::variant<int, double, std::pair<int, int>>;

struct weigh {
    uint64_t operator()(int number) const
    {
        return number;
    }
    uint64_t operator()(double number) const
    {
        return static_cast<uint64_t>(number * 2);
    }
    uint64_t operator()(std::pair<int, int> both) const
    {
        return both.first ^ both.second;
    }
};

static uint64_t one_round(uint64_t round)
{
    std::vector<std::shared_ptr<value>> values;
    values.reserve(300);
    for (int i = 0; i < 300; i++)
        values.push_back(std::make_shared<value>(i % 3 == 0   ? value(i)
                                                 : i % 3 == 1 ? value(i * 0.5)
                                                              : value(std::pair(i, 7))));
    uint64_t sum = round;
    for (int i = 0; i < 1000; i++)
        for (const auto &each : values)
            sum += std::visit(weigh(), *std::shared_ptr<value>(each));
    return sum;
}
