/* Functions and data of libc, libm and a named library, which calls back.
 * link: z */
#include "programs.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static uint64_t allocations;

static voidpf allocate(voidpf context, uInt count, uInt size)
{
    (void)context;
    allocations++;
    return calloc(count, size);
}

int main(void)
{
    static unsigned char text[HOT], packed[2 * HOT];
    for (int i = 0; i < HOT; i++)
        text[i] = (unsigned char)(100 + 50 * sin(i / 9.0) + fmod(i, 3));
    z_stream stream = {.next_in = text, .avail_in = sizeof text, .zalloc = allocate};
    stream.next_out = packed;
    stream.avail_out = sizeof packed;
    deflateInit(&stream, 6);
    show("status", (uint64_t)deflate(&stream, Z_FINISH));
    show("checksum", crc32(0, packed, (uInt)stream.total_out));
    deflateEnd(&stream);
    show("allocations", allocations);

    struct stat status;
    show("root is a folder", stat("/", &status) == 0 && S_ISDIR(status.st_mode));
    setenv("SET_BY_THE_PROGRAM", "1", 1);
    show("has an environment", environ[0] != NULL);
}
