/* Parses a TrueType font and draws its glyphs with stb (libstb-dev, fonts-dejavu-core). */
#include "bench/corpus/driver.h"

#ifndef __clang_analyzer__ /* the library is not ours to analyse */
#define STB_TRUETYPE_IMPLEMENTATION
#endif
#include <stb/stb_truetype.h>

static unsigned char file[4 << 20];

static uint64_t one_round(uint64_t number)
{
    stbtt_fontinfo font;
    require(stbtt_InitFont(&font, file, 0), "parse the font");
    uint64_t sum = 0;
    for (int letter = '!'; letter < 0x250; letter++) {
        float scale =
            stbtt_ScaleForPixelHeight(&font, (float)(16 + (number + (uint64_t)letter) % 48));
        int width = 0, height = 0, x, y;
        unsigned char *pixels =
            letter % 100
                ? stbtt_GetCodepointBitmap(&font, scale, scale, letter, &width, &height, &x, &y)
                : stbtt_GetCodepointSDF(&font, 0.01f, letter, 2, 128, 32, &width, &height, &x, &y);
        if (pixels)
            sum = mix_bytes(sum, pixels, (size_t)width * (size_t)height);
        sum += (uint64_t)stbtt_GetCodepointKernAdvance(&font, 'A', letter);
        stbtt_FreeBitmap(pixels, NULL);
    }
    return sum;
}

int main(int argc, char **argv)
{
    FILE *stream = fopen("/usr/share/fonts/truetype/dejavu/DejaVuSerif.ttf", "rb");
    require(stream && fread(file, 1, sizeof file, stream) > 0, "read the font");
    fclose(stream);
    return run_rounds(argc, argv, one_round);
}
