/* Traces rays with vectors that are passed and returned by value. */
#include "bench/small/small.h"

#include <math.h>

typedef struct vector {
    double x, y, z;
} vector;

static vector minus(vector a, vector b)
{
    return (vector){a.x - b.x, a.y - b.y, a.z - b.z};
}

static double dot(vector a, vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static double distance_to(vector centre, vector from, vector along)
{
    vector apart = minus(centre, from);
    double middle = dot(apart, along), square = middle * middle - dot(apart, apart) + 9;
    return square < 0 ? INFINITY : middle - sqrt(square);
}

static uint64_t one_round(uint64_t round)
{
    vector centres[12];
    for (int i = 0; i < 12; i++)
        centres[i] = (vector){i * 3 - 18, (double)(round % 3), 20};
    uint64_t sum = 0;
    for (int i = 0; i < 50000; i++) {
        double nearest = 99;
        for (int k = 0; k < 12; k++)
            nearest = fmin(nearest, distance_to(centres[k], (vector){i * 0.001 - 25, 0, 0},
                                                (vector){0, 0, 1}));
        sum += (uint64_t)nearest;
    }
    return sum;
}
