/* Exceptions through frames of every tier, through a library, and out of loops that have moved up.
 * link: stdc++ */
#include "programs.h"

#include <exception>
#include <stdexcept>
#include <vector>

namespace
{
uint64_t trail;

struct guard {
    uint64_t mark;
    ~guard()
    {
        trail = mix(trail, mark);
    }
};

struct custom : std::runtime_error {
    uint64_t value;
    explicit custom(uint64_t given) : std::runtime_error("custom"), value(given)
    {
    }
};

uint64_t may_throw(uint64_t value)
{
    guard own{value};
    if (value % 401 == 0)
        throw custom(value);
    if (value % 601 == 0)
        throw static_cast<int>(value);
    return value % 701 == 0 ? std::vector<uint64_t>(1).at(value) : value;
}

uint64_t (*volatile indirect)(uint64_t) = may_throw;

APART uint64_t rethrows(uint64_t value)
{
    guard own{1};
    try {
        return indirect(value);
    } catch (int number) {
        if (number % 2)
            throw;
        return 5;
    }
}

APART void throws_from_a_long_loop()
{
    guard own{2};
    for (long i = 0;; i++) {
        guard inner{3};
        if (!until(i, HOT))
            throw custom(trail);
    }
}
} // namespace

int main()
try {
    uint64_t sum = 0;
    std::exception_ptr kept;
    for (uint64_t i = 1; until((long)i, HOT); i++) {
        try {
            sum = mix(sum, rethrows(i));
        } catch (const custom &error) {
            sum += error.value;
        } catch (const std::exception &) {
            sum += 7;
        } catch (...) {
            kept = std::current_exception();
        }
    }
    show("caught", sum);
    try {
        throws_from_a_long_loop();
    } catch (const custom &error) {
        show(error.what(), error.value);
    }
    std::rethrow_exception(kept);
} catch (...) {
    show("trail", trail);
    return 9;
}
