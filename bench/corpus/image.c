/* Encodes and decodes PNG and JPEG, and resizes, with stb (Debian's libstb-dev). */
#include "bench/corpus/driver.h"

#ifndef __clang_analyzer__ /* the library is not ours to analyse */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#define STBI_NO_THREAD_LOCALS /* lli cannot link them */
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

enum { WIDTH = 192, HEIGHT = 160, BYTES = WIDTH * HEIGHT * 3 };

typedef struct encoded {
    unsigned char bytes[2 * BYTES];
    int length;
} encoded;

static void append(void *context, void *bytes, int length)
{
    encoded *file = context;
    memcpy(file->bytes + file->length, bytes, (size_t)length);
    file->length += length;
}

static uint64_t decode(encoded *file)
{
    int width, height, channels;
    unsigned char *pixels =
        stbi_load_from_memory(file->bytes, file->length, &width, &height, &channels, 3);
    require(pixels && width == WIDTH && height == HEIGHT, "decode");
    uint64_t sum = mix_bytes((uint64_t)file->length, pixels, BYTES);
    stbi_image_free(pixels);
    file->length = 0;
    return sum;
}

static uint64_t one_round(uint64_t number)
{
    static unsigned char pixels[BYTES], smaller[BYTES / 4];
    static encoded file;
    paint(pixels, WIDTH, HEIGHT, number);
    require(stbi_write_png_to_func(append, &file, WIDTH, HEIGHT, 3, pixels, 0), "write a PNG");
    uint64_t sum = decode(&file);
    require(stbi_write_jpg_to_func(append, &file, WIDTH, HEIGHT, 3, pixels, 85), "write a JPEG");
    sum = mix(sum, decode(&file));
    require(stbir_resize_uint8(pixels, WIDTH, HEIGHT, 0, smaller, WIDTH / 2, HEIGHT / 2, 0, 3),
            "resize");
    return mix_bytes(sum, smaller, sizeof smaller);
}

int main(int argc, char **argv)
{
    return run_rounds(argc, argv, one_round);
}
