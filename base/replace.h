/* Replacing a file so that its path always holds the whole old content or the whole new one. */
#ifndef EMI_BASE_REPLACE_H
#define EMI_BASE_REPLACE_H

#include <em/base.h>

#include <limits.h>
#include <sys/types.h>

/* A device, a pipe, or the file that standard output or standard error goes to. */
bool emi_replace_is_stream(const char *path);

#define EMI_DRAFT_PATTERN ".em-????????????????.tmp" /* for fnmatch() */

/* Keeps an old file's permissions, and follows links to it. A stream is just written. */
em_status emi_replace_file(const char *path, const void *bytes, size_t count);

/* The same without waiting for the disk, for a file whose reader can tell if a crash damaged it. */
em_status emi_replace_file_quickly(const char *path, const void *bytes, size_t count);

/* A file that is named now and written later, by this process and by those that it forks. */
typedef struct emi_family_file {
    char path[PATH_MAX]; /* absolute, since the program may change directory */
    char own[PATH_MAX + 32];
    pid_t owner; /* of `own`; a child that is told of its fork sets it to 0 */
} emi_family_file;

/* Fails now if emi_replace_file() would fail for want of a folder or of permission. */
em_status emi_family_file_prepare(emi_family_file *file, const char *path);

/* The path in the first process. Any other gets PATH.PID, or PATH.PID.2 and so on if an earlier
 * process had that id, and then keeps its name. */
const char *emi_family_file_own(emi_family_file *file);

#endif
