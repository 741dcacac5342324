/* Failures: a status for the program and a reason for the person. */
#ifndef EMI_BASE_ERROR_H
#define EMI_BASE_ERROR_H

#include <em/base.h>

/* Sets the text of em_last_error(), escaped. The arguments may include that text. */
__attribute__((format(printf, 1, 2), cold)) void emi_set_error(const char *format, ...);

/* Records the reason and yields `status`. A macro, so that analysers see which status it is. */
#define emi_fail(status, ...) (emi_set_error(__VA_ARGS__), (em_status)(status))

/* Returns the status of `call` from the enclosing function, unless it is EM_OK. */
#define EMI_TRY(call)                 \
    do {                              \
        em_status emi_tried = (call); \
        if (emi_tried != EM_OK)       \
            return emi_tried;         \
    } while (0)

#define emi_fail_memory() emi_fail(EM_ERR_MEMORY, "out of memory")
#define emi_fail_null() emi_fail(EM_ERR_ARGUMENT, "%s: a required argument is NULL", __func__)

/* Copies a caller's size-prefixed struct into ours, with zero in the fields that it lacks. */
em_status emi_read_sized(void *ours, size_t our_size, const void *theirs, const char *type_name);

/* Fills as much of a caller's size-prefixed struct as it has room for, keeping its size. */
em_status emi_write_sized(void *theirs, const void *ours, size_t our_size, const char *type_name);

#endif
