/* Every kind of number, live across loop entries and in cold paths: long double, quad and half
 * precision, complex, wide and odd integers, bit-fields, vectors and atomics.
 * link: atomic */
#include "programs.h"

#include <complex.h>
#include <immintrin.h>
#include <math.h>
#include <stdatomic.h>

typedef int32_t ints __attribute__((vector_size(32)));
typedef float three_floats __attribute__((ext_vector_type(3)));
typedef struct pair {
    uint64_t low, high;
} pair;

static _Atomic pair wide_atomic;
static struct __attribute__((packed)) {
    signed small : 3;
    uint64_t large : 53;
} fields;

__attribute__((target("avx2"))) APART static __m256i in_wide_registers(__m256i a, __m256i b)
{
    return _mm256_add_epi64(_mm256_mul_epu32(a, b), b);
}

__attribute__((target("avx2"))) static uint64_t with_avx2(void)
{
    __m256i sum = _mm256_set_epi64x(1, 2, 3, 4);
    for (long i = 0; until(i, HOT); i++)
        sum = in_wide_registers(sum, _mm256_set_epi64x(i, 5, i + 1, 7));
    return (uint64_t)(sum[0] ^ sum[1] ^ sum[2] ^ sum[3]);
}

int main(void)
{
    long double extended = 1;
    __float128 quad = 1;
    _Float16 half = 1;
    double complex z = 0.5;
    double contracted = 0.1;
    __int128 wide = 3;
    unsigned _BitInt(200) odd = 1;
    ints vector = {1, 2, 3, 4, 5, 6, 7, 8};
    three_floats point = {1, 2, 3};
    for (long i = 0; until(i, HOT); i++) {
        extended = extended * 0.999L + sqrtl(i);
        quad = quad / 3 + i;
        half = half / 2 + (_Float16)(i % 7);
        z = z * z / (2 + I) + 0.25;
        contracted = contracted * 0.7 + 0.3 * (double)i;
        wide = wide % ((__int128)1 << 90) * 31 + i;
        odd = odd * 5 + (odd >> 150);
        vector =
            (vector >> 1) + __builtin_shufflevector(vector, vector, 7, 0, 1, 2, 3, 4, 5, 6) % 99;
        point = point.zxy * 0.5f + 1;
        fields.small = (int)i % 4;
        fields.large += (uint64_t)(fields.small + i);
        if (i == HOT - 9) {
            printf("%La %d %a\n", extended, vector[2], (double)point.y);
            extended = fmodl(extended, 1000) + powl(2, 0.5L);
            quad *= quad;
            odd /= (unsigned _BitInt(200))wide + 1;
            vector = vector * vector - 3;
            point = point * point;
            z = cexp(z);
            wide_atomic = (pair){(uint64_t)wide, fields.large};
        }
    }
    pair last = wide_atomic;
    printf("%La %La %a %a %a %a\n", extended, (long double)quad, (double)half, creal(z), contracted,
           (double)point.x);
    show("integers", (uint64_t)wide ^ (uint64_t)(odd >> 100) ^ fields.large ^ last.low ^ last.high);
    show("vector", (uint64_t)vector[0] + (uint64_t)vector[7]);
    if (__builtin_cpu_supports("avx2"))
        show("avx2", with_avx2());
}
