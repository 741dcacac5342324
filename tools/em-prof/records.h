/* Reading saved profiles, and going through their records on all cores. */
#ifndef PROF_RECORDS_H
#define PROF_RECORDS_H

#include "support.h"

#include <em/saved.h>

enum { WANT_TOTALS = 0, WANT_ALL = EM_SAVED_EDGES | EM_SAVED_VALUES };

typedef struct inputs {
    em_saved_input *items;
    size_t count;
} inputs;

/* Their sum. */
em_saved *read_inputs(inputs files);
em_saved *merge_inputs(inputs files);

/* Their names, for a heading. Temporary. */
const char *inputs_text(inputs files);

/* As em_saved_method_open_some(), on any thread. */
em_saved_method *open_method(const em_saved *saved, size_t index, unsigned wanted);

/* Work on the items 0 to `count` - 1. `prepare` fills `item_size` bytes, on any thread and with no
 * use of `context` but to read what does not change. `consume` then gets them on the same thread,
 * but in order and one at a time. `release`, which may be NULL, follows at any time.
 *
 * With `finish`, items are large: a thread has one, which starts zeroed, is used again and again,
 * and goes to `finish` at the end. */
typedef struct pipeline {
    const char *step; /* for progress(), or NULL */
    size_t count, item_size;
    void *context;
    void (*prepare)(const void *context, size_t number, void *item);
    void (*consume)(void *context, size_t number, void *item);
    void (*release)(void *item);
    void (*finish)(void *item);
} pipeline;

void pipeline_run(const pipeline *work);

#endif
