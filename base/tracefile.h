/* lcov's tracefile, in a form that both lcov 1.16 and the stricter 2.x accept. */
#ifndef EMI_BASE_TRACEFILE_H
#define EMI_BASE_TRACEFILE_H

#include "base/packed.h"

#include <limits.h>

typedef struct emi_covered_function {
    const char *name;
    bool repeated; /* an earlier one in the file has this name, so this one is NAME@LINE */
    uint32_t line, last_line;
    uint64_t count;
} emi_covered_function;

typedef struct emi_covered_branch {
    uint32_t line, arm;
    uint64_t block, count;
    bool reached;
} emi_covered_branch;

typedef struct emi_covered_line {
    uint32_t line;
    uint64_t count;
} emi_covered_line;

/* `lines` rise. They include each branch's line, and each function's with at least its count. */
typedef struct emi_covered_file {
    const char *path;
    const emi_covered_function *functions;
    const emi_covered_branch *branches;
    const emi_covered_line *lines;
    size_t function_count, branch_count, line_count;
} emi_covered_file;

/* Spells a path without "." and without any ".." that can go, since lcov takes two spellings for
 * two files and genhtml refuses some. Gives `tidy`, or `path` if that is too long for it. */
const char *emi_tracefile_path(const char *path, char tidy[PATH_MAX]);

void emi_tracefile_pack(emi_packer *out, const emi_covered_file *file);

#endif
