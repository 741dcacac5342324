/* std::function, std::variant and std::shared_ptr. */
#include "bench/small/small.h"

#include <functional>
#include <memory>
#include <variant>
#include <vector>

using number = std::variant<uint32_t, uint64_t, double>;

static uint64_t fold(const std::vector<number> &numbers,
                     const std::function<uint64_t(uint64_t)> &change)
{
    uint64_t sum = 0;
    for (const number &each : numbers)
        sum += change(std::visit([](auto x) { return static_cast<uint64_t>(x); }, each));
    return sum;
}

static uint64_t one_round(uint64_t round)
{
    std::vector<number> numbers;
    for (uint32_t i = 0; i < 100; i++)
        numbers.insert(numbers.end(), {i, round, i * 0.5});
    auto shared = std::make_shared<uint64_t>(3);
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 1000; i++) {
        sum += fold(numbers, [shared](uint64_t x) { return x * *shared; });
        sum += fold(numbers, [i](uint64_t x) { return x ^ i; });
    }
    return sum;
}
