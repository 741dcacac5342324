/* Replaced allocation operators, whose memory the C++ library both makes and frees.
 * link: stdc++ */
#include "programs.h"

#include <atomic>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>

namespace
{
constexpr size_t HEADER = 32;
std::atomic<uint64_t> live;
} // namespace

APART void *operator new(size_t bytes)
{
    auto *start = static_cast<char *>(bytes < 1 << 30 ? malloc(bytes + HEADER) : nullptr);
    if (!start)
        throw std::bad_alloc();
    live++;
    return start + HEADER;
}

APART void operator delete(void *memory) noexcept
{
    if (memory) {
        live--;
        free(static_cast<char *>(memory) - HEADER);
    }
}

namespace
{
const std::string early(100, 'x');

void work()
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT / 4); i++) {
        std::string text = early;
        text.append(static_cast<size_t>(i % 300), 'y');
        const std::runtime_error error(text);
        sum = mix(sum, text.size() + live);
    }
    show("sum", sum);
}
} // namespace

int main()
{
    work();
    std::thread(work).join();
    try {
        puts(std::string(size_t{1} << 31, 'z').c_str());
    } catch (const std::bad_alloc &) {
        show("live", live);
    }
}
