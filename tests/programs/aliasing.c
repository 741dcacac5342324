/* Memory that looks out of reach, and is not; and calls that look as if they only read. */
#include "programs.h"

#include <string.h>

static unsigned *kept;
static unsigned by_name, in_a_table, copied_over, never_written = 5, set_late = 1, parts[4];
static unsigned *const volatile pointers[] = {&in_a_table};

APART static void keep(unsigned *place)
{
    kept = place;
}

APART static unsigned *give_back(unsigned *place)
{
    return place;
}

APART static void add_one(unsigned *place)
{
    ++*place;
}

APART static uint64_t locals(void)
{
    unsigned stored = 1, returned = 2, lent = 3, either = 4, other = 5;
    unsigned *fresh = calloc(1, sizeof *fresh), *hidden = (unsigned *)((uintptr_t)fresh ^ by_name);
    keep(&stored);
    unsigned *same = give_back(&returned), *chosen = &either;
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        stored++, returned++, lent++, either++, ++*fresh;
        *kept += 2, *same += 3, *chosen += 5, *hidden += 7;
        add_one(&lent);
        sum = mix(sum, stored + returned + lent + either + other + *fresh);
        chosen = sum & 64 ? &either : &other;
    }
    free(fresh);
    return sum;
}

APART static uint64_t restricted(unsigned *restrict place)
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        ++*place;
        sum = mix(sum, kept ? ++*kept : 0) + *place;
        kept = place;
    }
    return sum;
}

APART static unsigned read_statics(void)
{
    return by_name + in_a_table + copied_over + never_written + set_late + parts[2];
}

APART static unsigned count_calls(const unsigned *place)
{
    return *place + by_name++;
}

APART static uint64_t statics(uint64_t sum)
{
    for (unsigned i = 0; i < 8; i++) {
        in_a_table++, parts[2]++;
        *pointers[0] += 3;
        parts[sum % 4] += i;
        memcpy(&copied_over, &i, sizeof i);
        sum = mix(sum, in_a_table + read_statics() + parts[2]);
        sum += count_calls(&i);
        sum += count_calls(&i) + by_name;
    }
    return sum;
}

APART static void write_late(void)
{
    set_late = 9;
}

int main(void)
{
    unsigned place = 0;
    show("locals", locals());
    kept = NULL;
    show("restricted", restricted(&place));
    uint64_t sum = 1;
    for (long i = 0; until(i, HOT / 4); i++)
        sum = statics(sum);
    write_late();
    show("statics", statics(sum));
}
