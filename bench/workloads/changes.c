/* Programs whose behaviour changes while they run.
 *
 *   changes                      lists the kinds of change
 *   changes KIND FRAME SCRIPT    prints the nanoseconds that a step takes at the end of the script
 *
 * FRAME is `returning` if the hot loop's function returns after each batch of steps, and `endless`
 * if it never does. SCRIPT is `fresh`, which starts with the second behaviour; `changed`, which
 * turns to it from the first; or a number of seconds, for which the two take turns. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline))

enum { SIZE = 4096, BATCH = 1 << 16, MOST_LAPS = 1 << 16 };
static const double first_seconds = 0.3, settling_seconds = 2, timed_seconds = 0.15;
static const double turn_seconds = 0.13;

typedef uint64_t word;

static word add(word x)
{
    return x * 3 + 1;
}

static word fold(word x)
{
    return x ^ x >> 7;
}

static word turn(word x)
{
    return x << 9 | x >> 55;
}

/* The inputs, which are all that changes. */
static uint8_t mostly[SIZE], always[SIZE], coin[SIZE], opcodes[SIZE], left[SIZE], right[SIZE];
static word (*targets[SIZE])(word), (*volatile target)(word);
static volatile word divisor, length, trips;
static word table[256];

static void behave(bool second)
{
    word random = 1;
    for (unsigned i = 0; i < SIZE; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        mostly[i] = (i % 100 == 0) != second;
        always[i] = second;
        coin[i] = second ? random >> 63 : i % 100 == 0;
        opcodes[i] = (uint8_t)(3 * second + i % 3);
        targets[i] = !second ? add : i % 2 ? fold : turn;
        left[i] = (uint8_t)(i * 7);
        right[i] = (uint8_t)(i * 13);
    }
    target = second ? fold : add;
    divisor = second ? 7 : 10;
    length = second ? 24 : 64;
    trips = second ? SIZE / 4 : 1;
}

/* ---- The script ---- */

static bool returning, second;
static double turning_seconds, change_at, timing_at, laps[MOST_LAPS];
static size_t lap_count;

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Ends a batch, and says whether its function should return. */
APART static bool end_batch(word result)
{
    static double before;
    static volatile word sink;
    sink += result;
    double now = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_THREAD_CPUTIME_ID);
    if (now >= change_at) {
        behave(second = !second);
        change_at = now + (turning_seconds ? turn_seconds : 1e9);
    }
    if (now >= timing_at && lap_count < MOST_LAPS)
        laps[lap_count++] = used - before;
    before = used;
    if (now < timing_at + timed_seconds)
        return returning;
    qsort(laps, lap_count, sizeof *laps, ascending);
    printf("%.3f\n", laps[lap_count / 2] * 1e9 / BATCH);
    exit(0);
}

/* Defines a function that repeats a step on the state a, b, c, d and the step's number i. */
#define KIND(name, ...)                                     \
    APART static void name(void)                            \
    {                                                       \
        word a = 1, b = 2, c = 3, d = 4;                    \
        for (word i = 1;; i++) {                            \
            __VA_ARGS__                                     \
            if (i % BATCH == 0 && end_batch(a + b + c + d)) \
                return;                                     \
        }                                                   \
    }

/* ---- The kinds ---- */

static word mix(word x)
{
    return (x ^ x >> 13) * 0x9E3779B97F4A7C15;
}

#define HEAVY(k)                    \
    a += mix(i + (k));              \
    b ^= table[a & 255];            \
    c += b >> 3;                    \
    d += mix(c);                    \
    table[(i + (k)) & 255] = d ^ a; \
    b += c ^ d >> (k)

static word distance(const uint8_t *p, const uint8_t *q, word count)
{
    unsigned sum = 0;
    for (word i = 0; i < count; i++)
        sum += (unsigned)abs(p[i] - q[i]);
    return sum;
}

APART static word distance_apart(const uint8_t *p, const uint8_t *q, word count)
{
    return distance(p, q, count);
}

static word helper(word i, word a)
{
    word b = a, c = i, d = 1;
    if (always[i % SIZE]) {
        HEAVY(1);
    }
    return b + c + d;
}

KIND(bias, if (mostly[i % SIZE]) { HEAVY(1); } else a ^= b += i;)
KIND(unpredictable, if (coin[i % SIZE]) a += b * 3; else a ^= b + 5; b += i;)
KIND(new_path, if (always[i % SIZE]) { HEAVY(1); } else a ^= b += i;)
KIND(inlined_path, a += helper(i, a);)
KIND(trip_count, if (i % 16 == 0) a += distance_apart(left + i % 64, right, trips);)
KIND(inlined_trip_count, if (i % 16 == 0) a += distance(left + i % 64, right, trips);)
KIND(call_target, a += target(i);)
KIND(two_targets, a += targets[i % SIZE](i);)
KIND(new_divisor, a += (a ^ mix(i)) % divisor;)
KIND(copy_length, memcpy(left + i % 32 * 64, right + i % 64, length);)
KIND(
    opcode_mix, switch (opcodes[i % SIZE]) {
case 0:
    a += b;
    break;
case 1:
    b ^= a + i;
    break;
case 2:
    c += d >> 1;
    break;
case 3:
    HEAVY(2);
    break;
case 4:
    HEAVY(3);
    break;
default:
    HEAVY(4);
    })

int main(int argc, char **argv)
{
#define NAMED(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {NAMED(bias),         NAMED(unpredictable), NAMED(new_path),
                 NAMED(inlined_path), NAMED(trip_count),    NAMED(inlined_trip_count),
                 NAMED(call_target),  NAMED(two_targets),   NAMED(new_divisor),
                 NAMED(copy_length),  NAMED(opcode_mix)};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (argc != 4)
            puts(kinds[i].name);
        if (argc != 4 || strcmp(argv[1], kinds[i].name) != 0)
            continue;
        double start = seconds(CLOCK_MONOTONIC);
        returning = strcmp(argv[2], "returning") == 0;
        turning_seconds = strtod(argv[3], NULL);
        behave(second = strcmp(argv[3], "fresh") == 0);
        change_at = start + (second ? 1e9 : first_seconds);
        timing_at = turning_seconds ? start + turning_seconds
                    : second        ? start + first_seconds
                                    : change_at + settling_seconds;
        for (;;)
            kinds[i].run();
    }
    return argc != 1;
}
