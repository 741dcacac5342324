#include "base/error.h"

#include "base/pages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Small, since a library that is loaded with dlopen has little static thread-local room. */
enum { ERROR_BYTES = 448, ERROR_TAIL_BYTES = 128 };

static _Thread_local char last_error[ERROR_BYTES];

const char *em_status_text(em_status status)
{
    static const char *const texts[] = {
        [EM_OK] = "success",
        [EM_ERR_ARGUMENT] = "invalid argument",
        [EM_ERR_MEMORY] = "out of memory",
        [EM_ERR_EXISTS] = "already exists",
        [EM_ERR_NOT_FOUND] = "not found",
        [EM_ERR_MISMATCH] = "checksum or version mismatch",
        [EM_ERR_LIMIT] = "limit exceeded",
        [EM_ERR_STATE] = "not possible in this state",
        [EM_ERR_BUSY] = "busy",
        [EM_ERR_FORMAT] = "malformed input",
        [EM_ERR_SYSTEM] = "system error",
        [EM_ERR_UNSUPPORTED] = "unsupported",
        [EM_ERR_COMPILE] = "compile failed",
    };
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}

const char *em_last_error(void)
{
    return last_error;
}

/* A text that is too long loses its middle, since the cause often follows a long name or path. */
static void store_error(const char *text)
{
    static const char gap[] = "...";
    if (em_text_escape(last_error, sizeof last_error, text) < sizeof last_error)
        return;
    size_t length = strlen(text);
    const char *tail = text + (length > ERROR_TAIL_BYTES ? length - ERROR_TAIL_BYTES : 0);
    while ((*tail & 0xc0) == 0x80 || em_text_escape(NULL, 0, tail) >= ERROR_TAIL_BYTES)
        tail++;
    em_text_escape(last_error, sizeof last_error - ERROR_TAIL_BYTES - strlen(gap), text);
    em_text_escape(stpcpy(strchr(last_error, '\0'), gap), ERROR_TAIL_BYTES, tail);
}

void emi_set_error(const char *format, ...)
{
    char start[ERROR_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(start, sizeof start, format, arguments) + 1;
    va_end(arguments);
    char *whole = bytes > sizeof start ? emi_pages_map(bytes) : NULL;
    if (whole) {
        va_start(arguments, format);
        vsnprintf(whole, bytes, format, arguments);
        va_end(arguments);
    }
    store_error(whole ? whole : start);
    emi_pages_unmap(whole, bytes);
}

static em_status common_size(const void *theirs, size_t our_size, const char *type_name,
                             size_t *bytes)
{
    enum { IMPLAUSIBLE = 4096 };
    if (!theirs)
        return emi_fail(EM_ERR_ARGUMENT, "the %s is NULL", type_name);
    memcpy(bytes, theirs, sizeof *bytes);
    if (*bytes < sizeof *bytes || *bytes > IMPLAUSIBLE || *bytes % sizeof(uint32_t))
        return emi_fail(EM_ERR_ARGUMENT, "%s.size is %zu; set it to sizeof(%s)", type_name, *bytes,
                        type_name);
    if (*bytes > our_size)
        *bytes = our_size;
    return EM_OK;
}

em_status emi_read_sized(void *ours, size_t our_size, const void *theirs, const char *type_name)
{
    size_t bytes;
    EMI_TRY(common_size(theirs, our_size, type_name, &bytes));
    memcpy(ours, theirs, bytes);
    if (bytes < our_size)
        memset((char *)ours + bytes, 0, our_size - bytes);
    return EM_OK;
}

em_status emi_write_sized(void *theirs, const void *ours, size_t our_size, const char *type_name)
{
    size_t bytes;
    em_status status = common_size(theirs, our_size, type_name, &bytes);
    if (status == EM_OK)
        memcpy((size_t *)theirs + 1, (const size_t *)ours + 1, bytes - sizeof(size_t));
    return status;
}
