/* A host for the tests of saved profiles: an interpreter that profiles, one compiler that records
 * what it saw, a fake clock, and a scratch folder.
 *
 * Every method is a diamond. Its call site has the key SAVED_CALL and its integer site SAVED_SIZE.
 * Target n is named "target-n", and lies at an address that differs between hosts. */
#ifndef TESTS_SUPPORT_SAVED_HOST_H
#define TESTS_SUPPORT_SAVED_HOST_H

#include "tests/support/check.h"

#include <em/em.h>

enum { SAVED_LEFT = 10, SAVED_RIGHT = 11, SAVED_LEFT_OUT = 20, SAVED_RIGHT_OUT = 4000000 };
enum { SAVED_CALL = 3, SAVED_SIZE = 7 };
enum { SAVED_THRESHOLD = 1000, SAVED_TARGETS = 1000 /* the host knows none from here on */ };

typedef struct saved_host {
    em_manager *manager;
    em_collector *edges, *values;
    uint64_t now_ns;
    uint64_t first_target; /* its address */
    uint32_t edge_checksum;
    uint32_t lines_moved;
    size_t methods;
    char compiled[256]; /* names, in order, each followed by a space */
    uint64_t entries_at_compile;
    uint32_t version; /* of the latest compile */
} saved_host;

/* `allocator` may be NULL. Ended by em_manager_destroy(). */
void saved_host_open(saved_host *host, const em_allocator *allocator);
em_method *saved_host_method(saved_host *host, const char *name, uint32_t checksum);

/* Calls `method` so many times, each going down `arm` and giving both sites `value`. */
void saved_host_run(saved_host *host, em_method *method, uint64_t times, uint32_t arm,
                    uint64_t value);

/* Saves to the scratch file `name`, destroys the manager, and returns the path. */
const char *saved_host_close(saved_host *host, const char *name);

/* A path in a folder that is removed at exit. The same name gives the same pointer. */
const char *saved_path(const char *name);
size_t saved_scratch_count(void); /* of the files there, hidden ones included */

typedef struct saved_bytes {
    size_t size;
    uint8_t bytes[1 << 16];
} saved_bytes;

void saved_slurp(const char *path, saved_bytes *out);
void saved_spill(const char *path, const void *bytes, size_t size);
bool saved_same_bytes(const char *path, const char *other);

/* One method of a file, with the saved profile that holds it. */
typedef struct saved_view {
    em_saved *saved;
    em_saved_method *method;
} saved_view;

saved_view saved_view_open(const char *path, const char *name);
void saved_view_close(saved_view view);
uint64_t saved_entries(const char *path, const char *name);

/* Merges files, each with a weight of 1, into the scratch file `name`; the list ends with NULL. */
const char *saved_merge(const char *name, ...);

#endif
