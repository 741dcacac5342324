#include "support.h"

#include "base/call.h"
#include "base/replace.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define uthash_fatal(message) fail("out of memory")
#include <uthash.h>

/* Messages */

void fail_with(int status, const char *format, ...)
{
    flockfile(stderr); /* for good, so that of several threads that fail, only one goes on */
    /* Fixed buffers, since the message may be that memory has run out. */
    char raw[8192], safe[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    em_text_escape(safe, sizeof safe, raw);
    progress(NULL, 0);
    fprintf(stderr, "em-prof: %s%s\n", safe, status == STATUS_USAGE ? "; see em-prof --help" : "");
    exit(status);
}

void require(em_status status)
{
    if (status != EM_OK)
        fail("%s", em_last_error());
}

size_t choose(const char *what, const char *word, const char *choices)
{
    size_t index = 0;
    for (const char *at = choices; word; index++) {
        size_t length = strcspn(at, ",");
        if (strlen(word) == length && strncasecmp(word, at, length) == 0)
            break;
        if (!at[length])
            fail_usage("%s is one of %s, not '%s'", what, choices, word);
        at += length + strlen(", ");
    }
    return index;
}

void progress(const char *step, double done)
{
    static _Atomic int shown; /* in percent */
    int percent = step ? (int)(100 * done) : 0;
    if (percent == shown || !isatty(STDERR_FILENO))
        return;
    if (percent)
        fprintf(stderr, "\r%s: %d%%\033[K", step, percent);
    else
        fputs("\r\033[K", stderr);
    shown = percent;
}

/* Memory */

void *allocated(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

/* Faults on small pages would take a good part of a large profile's time. */
static void *on_huge_pages(char *memory, size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20 };
    if (memory && bytes >= HUGE_PAGE) {
        size_t before = (uintptr_t)memory % (size_t)getpagesize();
        madvise(memory - before, before + bytes, MADV_HUGEPAGE);
    }
    return memory;
}

void *grown(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = wanted + *capacity + 16;
    char *memory = allocated(reallocarray(items, *capacity, item_size));
    return on_huge_pages(memory, *capacity * item_size);
}

static void *allocate(void *context, size_t bytes)
{
    (void)context;
    return on_huge_pages(malloc(bytes), bytes);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

const em_allocator prof_allocator = {sizeof(em_allocator), NULL, allocate, release};

/* Text */

char *kept(const char *text)
{
    static VECTOR(char *) copies;
    return PUSH(copies, allocated(strdup(text)));
}

static _Thread_local text_buffer ring[TEMPORARIES];

void temporaries_free(void)
{
    for (size_t i = 0; i < TEMPORARIES; i++)
        free(ring[i].items);
}

char *temporary(size_t bytes)
{
    static _Thread_local size_t next;
    next = (next + 1) % TEMPORARIES;
    return RESERVE(ring[next], bytes);
}

const char *formatted(const char *format, ...)
{
    enum { USUAL = 256 };
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    char *text = temporary(USUAL);
    int length = vsnprintf(text, USUAL, format, arguments);
    if (length >= USUAL)
        length = vsnprintf(text = temporary((size_t)length + 1), (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
    if (length < 0)
        fail("a name is too long to print");
    return text;
}

const char *joined(const char *const *pieces)
{
    size_t length = 0;
    for (size_t i = 0; pieces[i]; i++)
        length += strlen(pieces[i]);
    char *text = temporary(length + 1), *end = text;
    for (*end = '\0'; *pieces; pieces++)
        end = stpcpy(end, *pieces);
    return text;
}

const char *escaped(const char *text)
{
    const char *plain = text;
    while (*plain >= ' ' && *plain <= '~')
        plain++;
    if (!*plain)
        return text;
    size_t length = em_text_escape(NULL, 0, text);
    char *safe = temporary(length + 1);
    em_text_escape(safe, length + 1, text);
    return safe;
}

const char *escaped_for(const char *text, const char *leading, const char *anywhere)
{
    text = escaped(text);
    bool first = *text && strchr(leading, *text);
    if (!first && !strpbrk(text, anywhere))
        return text;
    char *safe = temporary(4 * strlen(text) + 1), *end = safe;
    for (; *text; text++, first = false) {
        if (first || strchr(anywhere, *text))
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
        else
            *end++ = *text;
    }
    *end = '\0';
    return safe;
}

const char *number_text(uint64_t number)
{
    char *end = temporary(DECIMAL_DIGITS + 1) + DECIMAL_DIGITS;
    *end = '\0';
    return decimal(end, number);
}

const char *count_text(uint64_t count)
{
    enum { LONGEST = sizeof "18,446,744,073,709,551,615" };
    char *text = temporary(LONGEST) + LONGEST;
    *--text = '\0';
    for (int digits = 0; count || !digits; digits++, count /= 10) {
        if (digits && digits % 3 == 0)
            *--text = ',';
        *--text = (char)('0' + count % 10);
    }
    return text;
}

const char *time_text(uint64_t ns)
{
    static const char *const units[] = {"us", "ms", "s"};
    double time = (double)ns / 1e3;
    size_t unit = 0;
    for (; time >= 999.5 && unit + 1 < LENGTH(units); unit++)
        time /= 1e3;
    return ns ? formatted("%.*f %s", (time < 99.95) + (time < 9.995), time, units[unit]) : "0";
}

const char *share_text(double share)
{
    if (share > 0 && share < 0.0005)
        return "<0.1%";
    if (share >= 0.9995 && share < 1)
        return ">99.9%";
    uint64_t tenths = (uint64_t)(share * 2000 + 1) / 2;
    char *end = temporary(DECIMAL_DIGITS + sizeof ".0%") + DECIMAL_DIGITS;
    memcpy(end, (char[]){'.', (char)('0' + tenths % 10), '%', '\0'}, sizeof ".0%");
    return decimal(end, tenths / 10);
}

struct name_entry {
    UT_hash_handle hh;
    size_t number;
    char text[];
};

size_t names_number(names *set, const char *text)
{
    unsigned length = (unsigned)strlen(text);
    struct name_entry *entry;
    HASH_FIND(hh, set->table, text, length, entry);
    if (!entry) {
        entry = allocated(malloc(sizeof *entry + length + 1));
        memcpy(entry->text, text, length + 1);
        entry->number = set->count++;
        HASH_ADD_KEYPTR(hh, set->table, entry->text, length, entry);
    }
    return entry->number;
}

void names_free(names *set)
{
    struct name_entry *entry = set->table;
    HASH_CLEAR(hh, set->table);
    while (entry) {
        struct name_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

/* Output */

static struct {
    const char *path; /* NULL for standard output */
    char *bytes;
    size_t count;
} output;

FILE *output_open(const char *path)
{
    if (!path || strcmp(path, "-") == 0)
        return stdout;
    require(emi_family_file_prepare(&(emi_family_file){0}, path)); /* fails before the work */
    output.path = path;
    return allocated(open_memstream(&output.bytes, &output.count));
}

void refuse_terminal(FILE *out, const char *what)
{
    if (isatty(fileno(out)))
        fail_usage("%s is not for a terminal: give -o FILE", what);
}

void output_close(FILE *out)
{
    progress(NULL, 0);
    if (fflush(out) != 0 || ferror(out) || fclose(out) != 0)
        fail("cannot write %s: %s", output.path ? output.path : "standard output", strerror(errno));
    emi_exit_writer_add(); /* so that an interrupt waits, and leaves no draft behind */
    EMI_CALL;
    if (output.path)
        require(emi_replace_file(output.path, output.bytes, output.count));
    free(output.bytes);
}
