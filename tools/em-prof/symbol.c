#include "symbol.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <string.h>

#ifdef HAVE_LIBIBERTY
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#endif

enum { SHORT_BYTES = 64 };

static bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

#ifdef HAVE_LIBIBERTY
typedef struct demangling {
    char text[1 << 14];
    size_t length;
    jmp_buf too_long; /* a short name can refer back to itself until it stands for gigabytes */
} demangling;

static void take_piece(const char *piece, size_t length, void *context)
{
    demangling *job = context;
    if (length >= sizeof job->text - job->length)
        longjmp(job->too_long, 1);
    memcpy(job->text + job->length, piece, length);
    job->length += length;
}

static const char *demangled_symbol(const char *name, bool with_parameters)
{
    demangling job;
    if (setjmp(job.too_long))
        return name;
    int options = DMGL_ANSI | DMGL_RET_DROP | (with_parameters ? DMGL_PARAMS : 0);
    /* Rust goes first, since its older names are also valid C++ ones. */
    job.length = 0;
    if (!rust_demangle_callback(name, options, take_piece, &job)) {
        job.length = 0;
        if (!cplus_demangle_v3_callback(name, options, take_piece, &job))
            return name;
    }
    return formatted("%.*s", (int)job.length, job.text);
}
#else
#define demangled_symbol(name, with_parameters) ((void)(with_parameters), (name))
#endif

/* A context is named HELPER@CALLER:KEY. */
static const char *demangled(const char *name, bool with_parameters)
{
    const char *at = strchr(name, '@'), *colon = at ? strchr(at, ':') : NULL;
    if (!colon || strchr(at + 1, '@'))
        return demangled_symbol(name, with_parameters);
    return JOINED(demangled_symbol(formatted("%.*s", (int)(at - name), name), false), "@",
                  demangled_symbol(formatted("%.*s", (int)(colon - at - 1), at + 1), false), colon);
}

const char *full_name(const char *name)
{
    return is_mangled(name) ? demangled(name, true) : name;
}

static const char *bare_name(const char *name)
{
    return is_mangled(name) ? demangled(name, false) : name;
}

/* Only a '<' that ends a word opens arguments: Rust's <T as Trait>::f begins with one that does
 * not. */
static const char *without_arguments(const char *name)
{
    char *text = temporary(4 * strlen(name) + 1), *end = text;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        if (depth) {
            depth += (size_t)(*at == '<') - (size_t)(*at == '>' && at[-1] != '-');
            end = depth ? end : stpcpy(end, "...>");
            continue;
        }
        bool is_operator = at - name >= 8 && strncmp(at - 8, "operator", 8) == 0;
        depth = *at == '<' && at > name && !is_operator && !strchr("< ", at[-1]);
        *end++ = *at;
    }
    *end = '\0';
    return depth ? name : text;
}

static const char *without_middle(const char *name)
{
    const char *head_end = name + SHORT_BYTES / 3;
    const char *tail = name + strlen(name) - (SHORT_BYTES - SHORT_BYTES / 3 - strlen("..."));
    while (head_end > name && (*head_end & 0xc0) == 0x80)
        head_end--;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    return formatted("%.*s...%s", (int)(head_end - name), name, tail);
}

const char *short_name(const char *name)
{
    const char *text = full_name(name);
    if (strlen(text) <= SHORT_BYTES)
        return text;
    text = bare_name(name);
    if (strlen(text) > SHORT_BYTES)
        text = without_arguments(text);
    return strlen(text) > SHORT_BYTES ? without_middle(text) : text;
}

static bool some_form_passes(const char *name, const char *pattern,
                             bool (*passes)(const char *form, const char *pattern))
{
    static const char *(*const forms[])(const char *) = {full_name, bare_name, short_name};
    if (passes(name, pattern) || (escaped(name) != name && passes(escaped(name), pattern)))
        return true;
    if (!is_mangled(name) && strlen(name) <= SHORT_BYTES)
        return false;
    for (size_t i = 0; i < LENGTH(forms); i++)
        if (passes(escaped(forms[i](name)), pattern))
            return true;
    return false;
}

static bool equals(const char *form, const char *text)
{
    return strcmp(form, text) == 0;
}

static bool contains(const char *form, const char *pattern)
{
    return strcasestr(form, pattern) ||
           (strpbrk(pattern, "*?[") && fnmatch(pattern, form, FNM_CASEFOLD) == 0);
}

bool is_named(const char *name, const char *text)
{
    return some_form_passes(name, text, equals);
}

bool name_matches(const char *name, const char *pattern)
{
    return some_form_passes(name, pattern, contains);
}

size_t function_name_length(const char *name)
{
    static const char mark[] = ".cold.";
    for (size_t length = strlen(name), end = length;; length = end -= strlen(mark)) {
        while (end && name[end - 1] >= '0' && name[end - 1] <= '9')
            end--;
        if (end == length || end <= strlen(mark) ||
            strncmp(name + end - strlen(mark), mark, strlen(mark)) != 0)
            return length;
    }
}
