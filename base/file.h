/* Descriptors that stay out of the host's way, and writes that raise no signal. Everything here is
 * safe in a signal handler, and the two macros keep errno. */
#ifndef EMI_BASE_FILE_H
#define EMI_BASE_FILE_H

#include <em/base.h>

#include <signal.h>
#include <sys/types.h>

/* Until the end of the enclosing block, no new descriptor is 0, 1 or 2. A host that has closed its
 * standard output may still write to it, and that must not reach a file of ours. For fopen(),
 * opendir(), memfd_create() and whatever else opens something. */
#define EMI_HIGH_DESCRIPTORS \
    __attribute__((cleanup(emi_standard_unplug), unused)) bool emi_plugged = emi_standard_plug()

/* Until the end of the enclosing block, a write to a closed pipe or past the limit on a file's size
 * only fails, where it would have ended the process. */
#define EMI_QUIET_WRITES \
    __attribute__((cleanup(emi_quiet_end), unused)) emi_quiet emi_this_quiet = emi_quiet_begin()

/* As openat(), with a high descriptor that exec closes. */
int emi_open(int folder, const char *path, int flags, mode_t mode);

/* Reads as much of a small file as fits, and returns `text`. A file that cannot be read is "". */
char *emi_read_text(int folder, const char *path, char *text, size_t capacity);

/* Writes all of it, quietly. Returns 0 or an errno value. */
int emi_write(int file, const void *bytes, size_t count);

/* The rest is for the two macros. */

typedef struct emi_quiet {
    sigset_t blocked, pending; /* before */
} emi_quiet;

bool emi_standard_plug(void);
void emi_standard_unplug(const bool *plugged);
emi_quiet emi_quiet_begin(void);
void emi_quiet_end(const emi_quiet *quiet);

#endif
