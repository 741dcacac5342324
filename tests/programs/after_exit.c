/* Code that first runs after every exit handler: the writer of a stream that exit() flushes. */
#include "programs.h"

#include <unistd.h>

static ssize_t pass_on(void *cookie, const char *text, size_t bytes)
{
    (void)cookie;
    return write(STDOUT_FILENO, text, bytes);
}

int main(void)
{
    fputs("flushed last\n", fopencookie(NULL, "w", (cookie_io_functions_t){.write = pass_on}));
}
