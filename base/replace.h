/* Replacing a file so that its path always holds the whole old content or the whole new one. */
#ifndef EMI_BASE_REPLACE_H
#define EMI_BASE_REPLACE_H

#include <em/base.h>

/* A device, a pipe, or the file that standard output or standard error goes to. */
bool emi_replace_is_stream(const char *path);

/* Keeps an old file's permissions, and follows links to it. A stream is just written. */
em_status emi_replace_file(const char *path, const void *bytes, size_t count);

/* Fails now if emi_replace_file() would fail for want of a folder or of permission. */
em_status emi_replace_check(const char *path);

#endif
