/* Splits text with the C library's string functions. */
#include "bench/small/small.h"

#include <ctype.h>

static const char *const keywords[] = {"if", "else", "while", "return"};
static const char *volatile source =
    "while (count1 < 100) { if (name) return 42; else total = total + 7; } ";

static uint64_t classify(const char *word, size_t length)
{
    for (size_t i = 0; i < 4; i++)
        if (strlen(keywords[i]) == length && memcmp(word, keywords[i], length) == 0)
            return i;
    return isdigit((unsigned char)*word) ? 4 : 5;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = round;
    for (int i = 0; i < 10000; i++) {
        for (const char *at = source; *at; at++) {
            const char *word = at;
            while (isalnum((unsigned char)*at))
                at++;
            sum = sum * 3 +
                  (at > word ? classify(word, (size_t)(at - word)) : strchr("(){}", *at) != NULL);
        }
    }
    return sum;
}
