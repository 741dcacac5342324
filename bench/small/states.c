/* Reads numbers and words with a state machine, in which each state chooses the next. */
#include "bench/small/small.h"

static char text[1 << 15];

static uint64_t scan(const char *at)
{
    enum { BETWEEN, IN_NUMBER, IN_WORD, IN_QUOTES } state = BETWEEN;
    uint64_t sum = 0, value = 0;
    for (; *at; at++) {
        switch (state) {
        case BETWEEN:
            value = 0;
            state = *at == '"' ? IN_QUOTES : *at >= 'a' ? IN_WORD : *at >= '0' ? IN_NUMBER : state;
            break;
        case IN_NUMBER:
            if (*at >= '0' && *at <= '9')
                value = value * 10 + (uint64_t)(*at - '0');
            else
                sum += value, state = BETWEEN;
            break;
        case IN_WORD:
            if (*at < 'a')
                sum++, state = BETWEEN;
            break;
        case IN_QUOTES:
            if (*at == '"')
                sum *= 3, state = BETWEEN;
            break;
        }
    }
    return sum;
}

static uint64_t one_round(uint64_t round)
{
    static const char line[] = "width 1280 title \"a short text\" depth 24 ";
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = line[(i + round) % (sizeof line - 1)];
    uint64_t sum = 0;
    for (size_t skip = 0; skip < 20; skip++)
        sum += scan(text + skip);
    return sum;
}
