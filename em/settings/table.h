/* The table of settings, and their values. */
#ifndef EMI_EM_SETTINGS_TABLE_H
#define EMI_EM_SETTINGS_TABLE_H

#include <em/settings.h>

/* X(NAME, key, type, initial, low, high, help) */
#define EMI_SETTINGS_TABLE(X)                                                               \
    X(WORKERS, "workers", INTEGER, "0", 0, EMI_MAX_WORKERS,                                 \
      "Threads that libem starts for compiling. With none, call em_manager_poll().")        \
    X(WORKERS_EXTRA, "workers.extra", INTEGER, "0", 0, EMI_MAX_WORKERS,                     \
      "More threads, for small jobs while long compiles hold all the workers.")             \
    X(SPARE_CORES, "spare_cores", INTEGER, "-1", -1, EMI_MAX_WORKERS,                       \
      "Cores on which compiling does not slow the program; -1 to measure them.")            \
    X(REPEATABLE, "repeatable", SWITCH, "off", 0, 0,                                        \
      "Let no measured time affect a decision, and compile as with sync=on.")               \
    X(RECORD, "record", SWITCH, "off", 0, 0,                                                \
      "Add a recording for em-prof tune to the saved profile.")                             \
    X(PATIENCE, "patience", REAL, "1", 1e-3, 1e6,                                           \
      "The policy waits until a compile would have repaid this many times its price.")      \
    X(THRESHOLD_ENTRY, "threshold.entry", INTEGER, "1000", 1, 1e15,                         \
      "The least entries at which a small method is compiled.")                             \
    X(THRESHOLD_BACKEDGE, "threshold.backedge", INTEGER, "10000", 1, 1e15,                  \
      "The least loop iterations for the same.")                                            \
    X(THRESHOLD_SITE, "threshold.site", INTEGER, "10000", 1, 1e15,                          \
      "Passes through one loop or side exit that ask for an entry there.")                  \
    X(SIZE_REFERENCE, "size.reference", INTEGER, "100", 1, 4294967295.0,                    \
      "The largest method that counts as small, in the host's units.")                      \
    X(SIZE_EXPONENT, "size.exponent", REAL, "0.5", 0, 2,                                    \
      "Thresholds of larger methods grow with their size to this power.")                   \
    X(DECAY, "decay", DURATION, "30s", 0, 0, "The time in which heat halves; 0 for never.") \
    X(QUEUE_LOAD, "queue.load", INTEGER, "16", 0, 0,                                        \
      "Thresholds rise a step for each so many jobs per compiler; 0 for never.")            \
    X(QUEUE_LIMIT, "queue.limit", INTEGER, "1024", 1, 1e6,                                  \
      "The most hot jobs that may wait; the coldest makes room.")                           \
    X(QUEUE_STALE, "queue.stale", DURATION, "1s", 0, 0,                                     \
      "Drop a job that gains little heat in this much compile time; 0 for never.")          \
    X(TIER_MAX, "tier.max", INTEGER, "63", 0, 63, "The highest tier to promote to.")        \
    X(TIER_FILTER, "tier.filter", TEXT, "", 0, 0,                                           \
      "Promote only these methods, as in +ordinal=0..99 or -name=main.")                    \
    X(DEOPT_MISSES, "deopt.misses", INTEGER, "100", 1, 1e15,                                \
      "The fewest misses by which a guard is judged.")                                      \
    X(DEOPT_RATE, "deopt.rate", REAL, "0.01", 0, 1,                                         \
      "The share of its tries that a guard may miss, beyond what was expected.")            \
    X(DEOPT_SITE_LIMIT, "deopt.site_limit", INTEGER, "3", 1, 1e6,                           \
      "Invalidations at one guard that end speculation there.")                             \
    X(DEOPT_LIMIT, "deopt.limit", INTEGER, "8", 1, 1e6,                                     \
      "Invalidations of one method that end all its speculation.")                          \
    X(DEOPT_FORGIVE, "deopt.forgive", DURATION, "10min", 0, 0,                              \
      "Code that lasts this long halves its method's invalidations; 0 for never.")          \
    X(CONTEXT_BUDGET, "context.budget", INTEGER, "20000", 0, 4294967295.0,                  \
      "The total size of the methods that may be profiled apart for a caller.")             \
    X(WATCH_BUDGET, "watch.budget", REAL, "0.005", 0, 1,                                    \
      "The share of optimised code's time that bursts of profiling may add; 0 for none.")   \
    X(WATCH_PERIOD, "watch.period", DURATION, "2ms", 1e4, 3.6e12,                           \
      "The mean time between samples of what each thread is running.")                      \
    X(DRIFT_THRESHOLD, "drift.threshold", REAL, "0.1", 0, 100,                              \
      "The change in a profile, in nats for each branch, that recompiles; 0 for never.")    \
    X(DRIFT_TRIAL, "drift.trial", DURATION, "100ms", 1e6, 3.6e12,                           \
      "How long a first change must last; each further one must last twice as long.")       \
    X(SCAN_PERIOD, "scan.period", DURATION, "1ms", 1e4, 3.6e12,                             \
      "The shortest time between scans of async collectors.")                               \
    X(SCAN_IDLE, "scan.idle", DURATION, "0", 0, 3.6e12,                                     \
      "Sleep until the process runs again once it has been idle so long; 0 for never.")     \
    X(SCAN_BUDGET, "scan.budget", REAL, "0.01", 1e-4, 1,                                    \
      "The share of one core that the scanner may use.")                                    \
    X(SYNC, "sync", SWITCH, "off", 0, 0,                                                    \
      "Compile on the thread whose tick or checking probe tripped.")                        \
    X(STRESS, "stress", SWITCH, "off", 0, 0,                                                \
      "Use tiny thresholds, and fail compiles and invalidate code at random.")              \
    X(STRESS_SEED, "stress.seed", INTEGER, "1", 0, 0, "The seed of stress and of back-off jitter.")

enum { EMI_MAX_WORKERS = 256 };

typedef enum emi_setting_id {
#define EMI_SETTING_ROW(NAME, ...) EMI_SET_##NAME,
    EMI_SETTINGS_TABLE(EMI_SETTING_ROW)
#undef EMI_SETTING_ROW
        EMI_SETTING_COUNT
} emi_setting_id;

typedef struct emi_setting_value {
    const em_setting *row;
    double number;
    char *text; /* NULL while it is the row's initial value */
} emi_setting_value;

/* libem's own come first, in the order of emi_setting_id. */
typedef struct emi_settings {
    emi_setting_value *values;
    size_t count, capacity;
} emi_settings;

enum { EMI_SETTINGS_KEY_BYTES = 64, EMI_SETTINGS_QUOTED_BYTES = 80 };

em_status emi_settings_init(emi_settings *settings, const em_allocator *allocator);
void emi_settings_free(emi_settings *settings, const em_allocator *allocator);
em_status emi_settings_add(emi_settings *settings, const em_allocator *allocator,
                           const em_setting *table, size_t count);
emi_setting_value *emi_settings_find(const emi_settings *settings, const char *key);
em_status emi_settings_refuse_key(const emi_settings *settings, const char *typed);
em_status emi_settings_read_lines(emi_settings *staged, char *text, const char *path);
em_status emi_settings_commit(emi_settings *settings, emi_settings *staged,
                              const em_allocator *allocator);

static inline const char *emi_setting_text(const emi_setting_value *value)
{
    return value->text ? value->text : value->row->initial;
}

#endif
