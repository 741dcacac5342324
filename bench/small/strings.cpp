/* Builds and searches std::strings. */
#include "bench/small/small.h"

#include <string>

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 10000; i++) {
        std::string text = "item " + std::to_string(i + round);
        for (char letter = 'a'; letter < 'u'; letter++)
            text += letter;
        sum += text.find("def") + text.substr(3, 9).size() + (text < "item 5");
    }
    return sum;
}
