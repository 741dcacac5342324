/* Filters a picture with a small kernel, which the only caller fixes. */
#include "bench/small/small.h"

enum { HEIGHT = 128, WIDTH = 256 };
static const int blur[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};
static unsigned char from[HEIGHT][WIDTH], to[HEIGHT][WIDTH];

static void filter(const int kernel[3][3], int divisor)
{
    for (int y = 1; y < HEIGHT - 1; y++) {
        for (int x = 1; x < WIDTH - 1; x++) {
            int sum = 0;
            for (int j = 0; j < 3; j++)
                for (int i = 0; i < 3; i++)
                    sum += kernel[j][i] * from[y + j - 1][x + i - 1];
            sum /= divisor;
            to[y][x] = (unsigned char)(sum < 0 ? 0 : sum > 255 ? 255 : sum);
        }
    }
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 60; i++) {
        from[i][round % WIDTH] = (unsigned char)i;
        filter(blur, 16);
    }
    return to[3][round % WIDTH];
}
