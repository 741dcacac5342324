/* The machine's state, and its way out when something is wrong. */
#include "vm.h"

#include <stdarg.h>
#include <stdlib.h>

machine vm;

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("example-vm: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    em_manager_shutdown(vm.manager, EM_FOREVER);
    exit(1);
}

void must(em_status status)
{
    if (status != EM_OK)
        fail("%s", em_last_error());
}
