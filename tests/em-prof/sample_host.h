/* A host on a fake clock, whose profiles are filled in by hand. */
#ifndef TESTS_EM_PROF_SAMPLE_HOST_H
#define TESTS_EM_PROF_SAMPLE_HOST_H

#include <em/em.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MILLISECOND UINT64_C(1000000)

extern em_manager *manager;
extern em_collector *edges;
extern uint64_t now_ns, compile_ns;
extern const char *site_name;
extern uint32_t edge_checksum;
extern void (*in_compile)(em_job *job); /* or NULL */
extern const em_fold *folded;           /* two callees that the next loop has inlined, or NULL */

void check(em_status status);
void start(void);
em_module *add_module(const char *name);
em_method *add_method(em_module *module, const char *name, uint32_t checksum);

/* A loop with `diamonds` branches in its body, one line to a block:
 *
 *     0 entry;  1 test;  2 exit;  then for each diamond its head, its left arm and its right arm */
void add_loop(em_method *method, const char *file, uint32_t first_line, uint32_t diamonds,
              uint64_t entries, uint64_t left, uint64_t right);

em_profile *add_sites(em_method *method);

/* A site records each of its first thousand events, so small totals are exact. */
void record(em_profile *sites, uint32_t key, uintptr_t value, uint64_t times);

void promote(em_method *method);
void fail_to_promote(em_method *method, em_failure kind, const char *reason);
void log_accesses(const char *name, const char *const *subjects, size_t count);
void spend(em_method *method, uint32_t tier, uint64_t milliseconds);

#endif
