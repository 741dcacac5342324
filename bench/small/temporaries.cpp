// Makes objects that inlining removes altogether, which leaves a very short loop.
#include "bench/small/small.h"

#include <memory>
#include <optional>

struct shape {
    virtual ~shape() = default;
    virtual int area() const = 0;
};

struct square : shape {
    int side;
    explicit square(int given) : side(given)
    {
    }
    int area() const override
    {
        return side * side;
    }
};

static std::unique_ptr<shape> make_shape(int number)
{
    return std::make_unique<square>(number & 255);
}

static std::optional<int> half_of(int number)
{
    return number % 2 ? std::nullopt : std::optional(number / 2);
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = round;
    for (int i = 0; i < 600000; i++)
        sum = sum * 3 + half_of(make_shape(i)->area()).value_or(1);
    return sum;
}
