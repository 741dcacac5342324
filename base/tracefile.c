/* lcov 2 refuses a whole tracefile that breaks either of two rules:
 *
 * - A function ran if and only if one of its lines did. Unless it is given an end, its lines are
 *   taken to go on until the next function starts.
 * - A line that has branches ran if and only if one of them was taken.
 *
 * True counts break both, as where a closure that never ran is inside a function that did. */
#include "base/tracefile.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Paths ---- */

static bool is_path_step(const char *step, size_t length, const char *name)
{
    return length == strlen(name) && memcmp(step, name, length) == 0;
}

const char *emi_tracefile_path(const char *path, char tidy[PATH_MAX])
{
    if (strlen(path) >= PATH_MAX - 1)
        return path;
    /* Only the file system knows where ".." leads after a link. */
    if (*path == '/' && strstr(path, "/../") && realpath(path, tidy))
        return tidy;
    char *start = stpcpy(tidy, *path == '/' ? "/" : ""), *end = start;
    size_t depth = 0; /* steps that a ".." can undo */
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        bool up = is_path_step(path, length, "..");
        if (up && depth) {
            depth--;
            char *slash = memrchr(start, '/', (size_t)(end - start));
            end = slash ? slash : start;
        } else if (up ? start == tidy : !is_path_step(path, length, ".")) {
            depth += !up;
            end = mempcpy(stpcpy(end, end > start ? "/" : ""), path, length);
        }
    }
    stpcpy(end, end == tidy ? "." : "");
    return tidy;
}

/* ---- Records ---- */

typedef struct line_facts {
    bool starts_called; /* a function that ran starts here */
    bool branch_taken;
    size_t next_hit, next_missed; /* indexes, from this one on; the count of lines for none */
} line_facts;

static size_t index_of_line(const emi_covered_file *file, uint32_t line)
{
    size_t low = 0, high = file->line_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->lines[middle].line < line)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `facts` has one more item than there are lines, which stands for the end of the file. */
static void gather_line_facts(const emi_covered_file *file, line_facts *facts)
{
    size_t count = file->line_count;
    facts[count] = (line_facts){.starts_called = true, .next_hit = count, .next_missed = count};
    for (size_t i = count; i-- > 0;) {
        facts[i].next_hit = file->lines[i].count ? i : facts[i + 1].next_hit;
        facts[i].next_missed = file->lines[i].count ? facts[i + 1].next_missed : i;
    }
    for (size_t i = 0; i < file->function_count; i++)
        if (file->functions[i].count)
            facts[index_of_line(file, file->functions[i].line)].starts_called = true;
    for (size_t i = 0; i < file->branch_count; i++)
        if (file->branches[i].count)
            facts[index_of_line(file, file->branches[i].line)].branch_taken = true;
}

typedef struct function_extent {
    uint32_t first; /* 0 if the function cannot be told to lcov */
    uint32_t last;  /* 0 if lcov's own guess will do */
} function_extent;

/* A function that never ran is given only lines that never ran. It may share its first line with
 * one that did, since lcov takes those for two names of one function. */
static function_extent extent_of_function(const emi_covered_file *file, const line_facts *facts,
                                          const emi_covered_function *function)
{
    size_t declared = index_of_line(file, function->line), first = facts[declared].next_missed;
    if (facts[declared].starts_called)
        return (function_extent){function->line, 0};
    if (first == file->line_count || file->lines[first].line > function->last_line)
        return (function_extent){0, 0};
    size_t after = facts[first].next_hit;
    return (function_extent){file->lines[first].line,
                             facts[after].starts_called ? 0 : file->lines[after - 1].line};
}

static void pack_function_name(emi_packer *out, const emi_covered_function *function)
{
    const char *name = function->name;
    bool ends_in_space = *name && name[strlen(name) - 1] == ' '; /* which lcov would trim */
    emi_pack_name(out, *name ? name : "?", ends_in_space ? ", " : ",");
    if (function->repeated)
        emi_pack_format(out, "@%" PRIu32, function->line);
    emi_pack_bytes(out, "\n", 1);
}

static void pack_function_records(emi_packer *out, const emi_covered_file *file,
                                  const line_facts *facts)
{
    const emi_covered_function *each, *end = file->functions + file->function_count;
    size_t found = 0, hit = 0;
    for (each = file->functions; each < end; each++) {
        function_extent extent = extent_of_function(file, facts, each);
        if (!extent.first)
            continue;
        emi_pack_format(out, "FN:%" PRIu32 ",", extent.first);
        if (extent.last)
            emi_pack_format(out, "%" PRIu32 ",", extent.last);
        pack_function_name(out, each);
        found++;
    }
    for (each = file->functions; each < end; each++) {
        /* lcov 1.16 takes an end for the name, and would count this as a second function. */
        function_extent extent = extent_of_function(file, facts, each);
        if (!extent.first || extent.last)
            continue;
        emi_pack_format(out, "FNDA:%" PRIu64 ",", each->count);
        pack_function_name(out, each);
        hit += each->count > 0;
    }
    emi_pack_format(out, "FNF:%zu\nFNH:%zu\n", found, hit);
}

static void pack_branch_records(emi_packer *out, const emi_covered_file *file,
                                const line_facts *facts)
{
    size_t found = 0, hit = 0;
    for (size_t i = 0; i < file->branch_count; i++) {
        const emi_covered_branch *branch = &file->branches[i];
        size_t at = index_of_line(file, branch->line);
        if (facts[at].branch_taken != (file->lines[at].count > 0))
            continue;
        emi_pack_format(out,
                        branch->reached ? "BRDA:%" PRIu32 ",%" PRIu64 ",%" PRIu32 ",%" PRIu64 "\n"
                                        : "BRDA:%" PRIu32 ",%" PRIu64 ",%" PRIu32 ",-\n",
                        branch->line, branch->block, branch->arm, branch->count);
        found++;
        hit += branch->count > 0;
    }
    if (found)
        emi_pack_format(out, "BRF:%zu\nBRH:%zu\n", found, hit);
}

void emi_tracefile_pack(emi_packer *out, const emi_covered_file *file)
{
    line_facts *facts = emi_new(out->allocator, line_facts, file->line_count + 1);
    if (!facts) {
        out->failed = true;
        return;
    }
    gather_line_facts(file, facts);
    emi_pack_format(out, "TN:\nSF:");
    emi_pack_name(out, file->path, "<>\""); /* genhtml copies it into its pages as it is */
    emi_pack_bytes(out, "\n", 1);
    pack_function_records(out, file, facts);
    pack_branch_records(out, file, facts);
    size_t hit = 0;
    for (size_t i = 0; i < file->line_count; i++) {
        const emi_covered_line *each = &file->lines[i];
        emi_pack_format(out, "DA:%" PRIu32 ",%" PRIu64 "\n", each->line, each->count);
        hit += each->count > 0;
    }
    emi_pack_format(out, "LF:%zu\nLH:%zu\nend_of_record\n", file->line_count, hit);
    emi_free(out->allocator, facts);
}
