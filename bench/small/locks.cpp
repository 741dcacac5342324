// Takes a mutex in a program that has only one thread.
#include "bench/small/small.h"

#include <mutex>

static std::mutex lock;
static uint64_t total;

static void add(uint64_t value)
{
    std::lock_guard<std::mutex> held(lock);
    total += value;
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 100000; i++)
        add(round + i);
    return total;
}
