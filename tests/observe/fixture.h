/* What the observer's tests share. Their methods are bare structs, so they need no manager. */
#ifndef TESTS_OBSERVE_FIXTURE_H
#define TESTS_OBSERVE_FIXTURE_H

#include "base/method.h"
#include "observe/hooks.h"
#include "tests/support/check.h"

#include <em/profiler_module.h>
#include <em/trace.h>

#include <ftw.h>
#include <string.h>
#include <unistd.h>

static inline em_observer *new_observer(void)
{
    em_observer *observer;
    CHECK_OK(em_observer_create(NULL, &observer));
    return observer;
}

static inline em_profiler *new_profiler(em_observer *observer, void *state)
{
    em_profiler *profiler;
    em_profiler_desc desc = {.size = sizeof desc, .state = state};
    CHECK_OK(em_profiler_attach(observer, &desc, &profiler));
    return profiler;
}

static inline em_status add_code(em_observer *observer, uintptr_t start, size_t bytes,
                                 const char *name)
{
    em_code code = {.size = sizeof code, .start = (void *)start, .bytes = bytes, .name = name};
    return em_code_register(observer, &code);
}

/* The start of the range that holds `address`, or 0. */
static inline uintptr_t code_at(em_observer *observer, uintptr_t address)
{
    em_code code = {.size = sizeof code};
    return em_code_find(observer, (void *)address, &code) ? (uintptr_t)code.start : 0;
}

/* A callback whose state is an atomic_long. */
static inline void count_event(void *state, const em_event *event)
{
    (void)event;
    ++*(atomic_long *)state;
}

static inline bool error_mentions(const char *text)
{
    return strstr(em_last_error(), text) != NULL;
}

/* The whole of a small file; valid until the next call. */
static inline const char *file_text(const char *path)
{
    static char text[1 << 16];
    FILE *file = fopen(path, "r");
    CHECK(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static inline char *scratch_path(void)
{
    static char path[] = "/tmp/em-observe-XXXXXX";
    return path;
}

/* Makes an empty folder the current one. */
static inline void enter_scratch(void)
{
    CHECK(mkdtemp(scratch_path()) && chdir(scratch_path()) == 0);
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *at)
{
    (void)status, (void)kind, (void)at;
    return remove(path);
}

static inline void leave_scratch(void)
{
    CHECK(chdir("/") == 0 && nftw(scratch_path(), remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

#endif
