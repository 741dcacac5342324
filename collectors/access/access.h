/* The access log as the manager sees it. */
#ifndef EMI_COLLECTORS_ACCESS_ACCESS_H
#define EMI_COLLECTORS_ACCESS_ACCESS_H

#include <em/saved.h>

typedef struct emi_access_log emi_access_log;

/* `allocator` and `frozen` must outlive the log. Nothing is counted while `*frozen` is set. */
em_status emi_access_create(const em_allocator *allocator, const uint8_t *frozen,
                            emi_access_log **out);
void emi_access_destroy(emi_access_log *log);

/* `desc` is whole. */
em_status emi_access_declare(emi_access_log *log, const em_access_desc *desc, em_access_kind **out);
void emi_access_enable_all(emi_access_log *log, bool enabled);
size_t emi_access_flush(emi_access_log *log);

/* Flushes, and adds the subjects to `saved`, which has none yet. */
em_status emi_access_collect(emi_access_log *log, em_saved *saved);

/* A child starts counting from zero. */
void emi_access_fork(emi_access_log *log, em_fork_phase phase);

#endif
