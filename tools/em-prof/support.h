/* Failing, allocating, and making users' text safe. A failure ends the program. */
#ifndef PROF_SUPPORT_H
#define PROF_SUPPORT_H

#include "base/arith.h"

#include <em/base.h>

#include <stdio.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

/* Prints one escaped line on stderr, and exits. */
PRINTF_LIKE(2) _Noreturn void fail_with(int status, const char *format, ...);

enum { STATUS_FAILED = 1, STATUS_USAGE = 2 };
#define fail(...) fail_with(STATUS_FAILED, __VA_ARGS__)
#define fail_usage(...) fail_with(STATUS_USAGE, __VA_ARGS__)

/* Fails with libem's reason unless `status` is EM_OK. */
void require(em_status status);

/* Finds `word` in `choices`, which reads like "a, b, c", or fails with a message that lists them.
 * Letter case does not matter. NULL picks the first. */
size_t choose(const char *what, const char *word, const char *choices);

/* Fails if an allocation did. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* malloc(), with huge pages for large blocks. */
extern const em_allocator prof_allocator;

/* Shows how far a slow step has got, from 0 to 1, if stderr is a terminal. NULL erases the line. */
void progress(const char *step, double done);

/* A growing array, valid when zeroed: VECTOR(int) v = {0}; PUSH(v, 7); free(v.items); */
#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
#define RESERVE(vector, wanted)                                               \
    ((vector).items = (vector).items && (wanted) <= (vector).capacity         \
                          ? (vector).items                                    \
                          : grown((vector).items, &(vector).capacity, wanted, \
                                  sizeof(__typeof__(*(vector).items))))
#define PUSH(vector, ...) \
    (RESERVE(vector, (vector).count + 1), (vector).items[(vector).count++] = (__VA_ARGS__))

__attribute__((returns_nonnull)) void *grown(void *items, size_t *capacity, size_t wanted,
                                             size_t item_size);

typedef VECTOR(char) text_buffer; /* not terminated */

static inline void append(text_buffer *text, const char *bytes, size_t count)
{
    RESERVE(*text, text->count + count);
    memcpy(text->items + text->count, bytes, count);
    text->count += count;
}

/* A copy that lasts until the program ends. Only for the main thread. */
char *kept(const char *text);

/* Temporary text, from a ring: a result outlasts the next 60 calls, which take two places at most.
 */
enum { TEMPORARIES = 128 };
char *temporary(size_t bytes);
void temporaries_free(void); /* as a thread ends; each has a ring of its own */
PRINTF_LIKE(1) const char *formatted(const char *format, ...);

/* What follows `prefix` in `text`, or NULL if it does not begin with that. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Far quicker than formatted("%s%s"). */
#define JOINED(...) joined((const char *const[]){__VA_ARGS__, NULL})
const char *joined(const char *const *pieces);

/* `text` with controls and invalid UTF-8 as \xNN. The result is `text` itself, or temporary. */
const char *escaped(const char *text);

/* The same, also escaping the bytes of `anywhere`, and a first byte that is in `leading`. */
const char *escaped_for(const char *text, const char *leading, const char *anywhere);

/* Puts the digits of `number` before `end`, and returns their start. Far quicker than printf. */
enum { DECIMAL_DIGITS = 20 };
static inline char *decimal(char *end, uint64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

/* How far a count can be trusted. */
typedef enum precision {
    COUNTS_EXACT,
    COUNTS_ESTIMATED,
    COUNTS_PARTIAL /* its method went on in code that does not count */
} precision;

const char *number_text(uint64_t number); /* 1234567 */
const char *count_text(uint64_t count);   /* 1,234,567 */
const char *time_text(uint64_t ns);       /* 12.3 ms */
const char *share_text(double share);     /* 45.6%; never rounded to all or nothing */

static inline double share_of(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

/* Numbers distinct strings from 0, in order of arrival. Valid when zeroed. */
typedef struct names {
    struct name_entry *table;
    size_t count;
} names;

/* Keeps a copy of `text`. It was new if the result equals the count before the call. */
size_t names_number(names *set, const char *text);
void names_free(names *set);

/* Opens `path`, or standard output for NULL and "-". A file is gathered in memory, and replaced
 * by output_close(). One output is open at a time. */
FILE *output_open(const char *path);
void output_close(FILE *out);
void refuse_terminal(FILE *out, const char *what);

#endif
