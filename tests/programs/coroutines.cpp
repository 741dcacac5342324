/* C++20 coroutines, which the front end leaves for LLVM's passes to split.
 * link: stdc++ */
#include "programs.h"

#include <coroutine>

namespace
{
struct generator {
    struct promise_type {
        uint64_t value = 0;
        generator get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        std::suspend_always yield_value(uint64_t given)
        {
            value = given;
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            value = 404;
        }
    };
    std::coroutine_handle<promise_type> handle;
};

generator numbers(uint64_t sum)
{
    for (long i = 0; until(i, HOT); i++)
        co_yield sum = mix(sum, static_cast<uint64_t>(i));
    throw 1;
}
} // namespace

int main()
{
    uint64_t sum = 0;
    auto handle = numbers(1).handle;
    while (!handle.done()) {
        handle.resume();
        sum = mix(sum, handle.promise().value);
    }
    handle.destroy();
    show("yielded", sum);
}
