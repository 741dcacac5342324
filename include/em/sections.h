/* The sections of a saved profile: small tables that belong to one method, or to the whole profile.
 *
 * A section's name is a tag, a colon, and one letter for each column. The letters say how to merge
 * it, so a reader can skip, check and merge a section that it does not know.
 *
 *   k  K     a number or a text that is part of the row's key; keys come first
 *   +  >  <  a number that merges as the weighted sum, the greatest, or the least
 *   T        a text; a merge keeps the one that sorts last
 *   n  t     a number or a text of a list, which has no other kind of column. A list keeps the
 *            order of its rows, and a merge keeps one run's list whole */
#ifndef EM_SECTIONS_H
#define EM_SECTIONS_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct em_saved em_saved;

/* ---- Sections of a method ---- */

/* For each tier in which it was seen to run: the tier, its CPU time in nanoseconds, and the samples
 * that this is the sum of. A loop site's own code counts in its tier. */
#define EM_SECTION_TIME "time:k++"

/* For each guard with a probe that is installed or has missed: its key, its misses, an estimate of
 * its executions (0 in code without polls), and how many of those the compiler expected to miss. */
#define EM_SECTION_GUARDS "guards:k+++"

/* For each loop site that became hot: its key, the highest tier of its own code or 0, the runs in
 * which it was hot, and the earliest time at which it was. */
#define EM_SECTION_LOOPS "loops:k>+<"

/* For each guard that has invalidated code: its key, and the invalidations that count against it.
 */
#define EM_SECTION_TRAPS "traps:k>"

/* For each method whose code held a copy of this one at the end: its name, and how many of its
 * versions did. */
#define EM_SECTION_INLINERS "inliners:K+"

/* One row, if some of its entries were those of an em_fold in a caller: how many. */
#define EM_SECTION_FOLDED "folded:+"

/* For each value site of a method that was sampled after its promotion, the top value of the recent
 * profile: the site's key, the value if it is an integer, otherwise its name, its count, and the
 * site's total. */
#define EM_SECTION_RECENT "recent:nntnn"

/* The last inlining plan that it followed, in preorder, without the calls that never ran. For each
 * target of each call: its depth from 1, the call's key and line, its count in the method's counts,
 * the callee's size, whether it is guarded, the em_verdict, and the callee's name or "". */
#define EM_SECTION_PLAN "plan:nnnnnnnt"

/* One row, from a warm start: for how many runs in a row the method has shown no sign of being
 * called, and for how many none of its guards has failed. Both are 0 without it. */
#define EM_SECTION_AGES "ages:nn"

/* With `record=on`, a row for each stretch of the run and each tier in which the method ran: when
 * the stretch ended, the tier, the time reported, entries, backedges, and the time that those
 * counts suggest. Then, for each tier, the time that a compile was expected to take. */
#define EM_SECTION_ACTIVITY "activity:nnnnnn"
#define EM_SECTION_EXPECTED "expected:k>"

/* ---- Sections of the whole profile ---- */

#define EM_FIXED_POINT 1048576.0 /* a column of fractions holds them times this */

/* What was learnt of each JIT, by its place and name: the compiles; the sums of x, y, xx and xy as
 * fractions, where x is log(1 + size / size.reference) and y is log(ns); and the nanoseconds that
 * the same calls took in the tier below and in its own code. */
#define EM_SECTION_COSTS "costs:kK+++++++"

/* For each JIT whose code was sampled, by its place and name: the nanoseconds of the same work, as
 * its counts suggested and as sampled. */
#define EM_SECTION_PACE "pace:kK++"

/* With `record=on`: the number of recordings, the length, the spare cores and the policy's
 * settings. Then, for each tier: whether it interprets, the `compile_ns` and `speedup` that it
 * declared, and the speed-up that was learnt. Speed-ups are fractions. */
#define EM_SECTION_RECORDING "recording:+>>T"
#define EM_SECTION_TIERS "tiers:nnnn"

/* The sum of the runs' durations, in nanoseconds. */
#define EM_SECTION_DURATION "duration:+"

/* The `compiled`, `failed` and `invalidated` of em_manager_stats(), and the nanoseconds in which at
 * least one compile was under way. */
#define EM_SECTION_COMPILES "compiles:++++"

/* ---- Reading ---- */

enum { EM_MAX_COLUMNS = 16 };

#define EM_SAVED_WHOLE SIZE_MAX /* in place of a method's index */

typedef struct em_row_field {
    uint64_t number;  /* 0 in a text column */
    const char *text; /* NULL in a number column */
} em_row_field;

/* A place in a section. It has no size field, and will not grow. */
typedef struct em_rows {
    em_row_field row[EM_MAX_COLUMNS]; /* the latest that em_rows_next() gave */
    const char *columns;              /* the rest is libem's */
    const uint8_t *at, *end;
} em_rows;

/* Finds a section, such as EM_SECTION_LOOPS, of the method at `index` or of the whole profile. Then
 * each em_rows_next() fills `rows->row`, in order of key. Neither allocates.
 * Owner:   text is `saved`'s, and lives as long as it does.
 * Threads: any.
 * Errors:  false if there is no such section, which then reads as empty; false past the last row.
 */
EM_API bool em_saved_rows(const em_saved *saved, size_t index, const char *section, em_rows *rows);
EM_API bool em_rows_next(em_rows *rows);

#ifdef __cplusplus
}
#endif

#endif
