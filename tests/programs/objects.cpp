/* Virtual calls, thunks, casts, member pointers, streams, and static and thread-local objects.
 * link: stdc++ */
#include "programs.h"

#include <functional>
#include <iostream>
#include <map>
#include <thread>

namespace
{
struct noisy {
    const char *name;
    uint64_t uses = 0;
    explicit noisy(const char *given) noexcept : name(given)
    {
        printf("made %s\n", name);
    }
    ~noisy()
    {
        show(name, uses);
    }
};

noisy global("global");
thread_local noisy per_thread("thread-local");

struct shape {
    virtual ~shape() = default;
    virtual uint64_t area(uint64_t scale) const = 0;
};

struct tagged {
    uint64_t tag = 9;
    virtual ~tagged() = default;
};

struct square : shape {
    uint64_t area(uint64_t scale) const override
    {
        return scale * scale;
    }
};

struct label : tagged, virtual shape {
    uint64_t area(uint64_t scale) const override
    {
        static noisy local("local static");
        return scale + tag + ++local.uses;
    }
};

APART uint64_t measure(const shape *one, uint64_t (shape::*member)(uint64_t) const, uint64_t scale)
{
    global.uses++;
    per_thread.uses++;
    return one->area(scale) + (one->*member)(3) + (dynamic_cast<const tagged *>(one) != nullptr);
}
} // namespace

int main()
{
    const square first;
    const label second;
    std::map<uint64_t, uint64_t> buckets;
    std::function<void(const shape *)> run = [&](const shape *one) {
        for (uint64_t i = 0; until((long)i, HOT); i++)
            buckets[i % 3] += measure(one, &shape::area, i);
    };
    run(&first);
    std::thread(run, &second).join();
    for (const auto &[key, value] : buckets)
        std::cout << key << ": " << value << '\n';
}
