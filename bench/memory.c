/* Resident bytes per method, with its name, an entry-backedge profile, 16 edges and 4 value sites
 * that have each seen one value. Every probe has run; the entry's and the backedge's check. */
#include "bench/support/profiles.h"

#include <stdlib.h>
#include <unistd.h>

enum { METHODS = 1000000, EDGES = 16, SITES = 4 };

static double resident_bytes(void)
{
    unsigned long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || fscanf(statm, "%*u %lu", &pages) != 1)
        abort();
    fclose(statm);
    return (double)pages * (double)sysconf(_SC_PAGESIZE);
}

static void run_probes(void *context, int thread)
{
    (void)thread;
    em_profile **profiles = context;
    em_lane lane = em_lane_current();
    for (size_t i = 0; i < METHODS; i++, profiles += 3) {
        em_check(em_profile_entry(profiles[0]), lane);
        em_check(em_profile_backedge(profiles[0]), lane);
        em_count(em_profile_entry(profiles[1]), lane);
        for (uint32_t key = 0; key < EDGES; key++)
            em_count(em_profile_counter(profiles[1], key * key), lane);
        for (uint32_t key = 0; key < SITES; key++)
            em_record(em_profile_value_site(profiles[2], key * key), lane, i);
    }
}

int main(void)
{
    static em_profile *made[3 * METHODS];
    uint32_t keys[EDGES];
    for (uint32_t key = 0; key < EDGES; key++)
        keys[key] = key * key; /* keys from 0 up would not be stored at all */
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        ((em_profile *volatile *)made)[i] = NULL;
    double before = resident_bytes();
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_NOTIFY, 0);
    for (em_profile **next = made; profiles.methods < METHODS;) {
        em_method *method = bench_method(&profiles);
        *next++ = bench_backedge(&profiles, method);
        *next++ = bench_edges(&profiles, method, keys, EDGES);
        *next++ = bench_values(&profiles, method, keys, SITES);
    }
    run_probes(made, 0);
    double one_thread = resident_bytes(), bytes = (one_thread - before) / (double)METHODS;
    bench_report((bench_row){"Memory", "bytes", bytes, NULL, 0, "at most 700", bytes <= 700},
                 "a method with 16 edges and 4 value sites");
    bench_on_threads(1, run_probes, made);
    bench_report((bench_row){"Memory", "bytes", (resident_bytes() - one_thread) / (double)METHODS,
                             NULL, 0, NULL, false},
                 "each further thread that runs it");
    return 0;
}
