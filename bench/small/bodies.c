/* Gravity, with small structs passed by value. */
#include "bench/small/small.h"

#include <math.h>

typedef struct vector {
    double x, y, z;
} vector;

enum { BODIES = 16 };
static vector places[BODIES], speeds[BODIES];

static vector add_scaled(vector a, vector b, double scale)
{
    return (vector){a.x + b.x * scale, a.y + b.y * scale, a.z + b.z * scale};
}

static double norm(vector a)
{
    return sqrt(a.x * a.x + a.y * a.y + a.z * a.z + 1);
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < BODIES; i++)
        places[i] = speeds[i] = (vector){i, i % 3, (double)(round % 5)};
    for (int step = 0; step < 1000; step++) {
        for (int i = 0; i < BODIES; i++) {
            for (int j = 0; j < BODIES; j++) {
                vector apart = add_scaled(places[j], places[i], -1);
                speeds[i] = add_scaled(speeds[i], apart, 0.01 / norm(apart));
            }
            places[i] = add_scaled(places[i], speeds[i], 0.01);
        }
    }
    return (uint64_t)norm(places[0]);
}
