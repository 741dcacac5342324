/* Saving, loading and merging profiles. Each method has 16 edges and 4 call sites, and each site
 * has seen two targets. A fleet has 8 different runs, which differ in every count and in one
 * target of each method. Files go to TMPDIR, and a save includes its fsync. */
#include "bench/support/bench.h"

#include <em/em.h>

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EDGES = 16, SITES = 4, FLEET = 1000, FLEET_METHODS = 1000, FLEET_RUNS = 8, PATH_BYTES = 32 };

#define GROUP "Saved profiles"
#define PROFDATA "llvm-profdata-19"

typedef struct bench_host {
    em_manager *manager;
    em_collector *edges, *values;
} bench_host;

static bool name_target(void *context, em_value_kind kind, uint64_t value, char *name, size_t room)
{
    (void)context;
    (void)kind;
    return snprintf(name, room, "method_%u", (unsigned)value) > 0;
}

static bench_host host_open(void)
{
    bench_host host;
    em_host callbacks = {.size = sizeof callbacks, .name_value = name_target};
    bench_check(em_manager_create(&callbacks, &host.manager));
    em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_EDGE};
    bench_check(em_collector_create(host.manager, &desc, &host.edges));
    desc.type = EM_PROFILE_VALUE;
    bench_check(em_collector_create(host.manager, &desc, &host.values));
    bench_check(em_jit_register(host.manager, &(em_jit_desc){.size = sizeof(em_jit_desc)}, NULL));
    return host;
}

static em_method *add_method(const bench_host *host, size_t number)
{
    char name[PATH_BYTES];
    name_target(NULL, EM_VALUE_TARGET, number, name, sizeof name);
    em_method_desc desc = {
        .size = sizeof desc, .handle = (void *)(number + 1), .name = name, .checksum = 1};
    em_method *method;
    bench_check(em_method_register(host->manager, &desc, &method));
    return method;
}

static size_t variant; /* which of a fleet's runs is being made */

static uint64_t count_of(size_t method, uint32_t edge)
{
    return ((method + variant) * 2654435761U >> edge) % 5000;
}

static uint64_t target_of(size_t method, uint32_t site, uint32_t call)
{
    return (method * 7 + site + (call == 0) * (site ? 1 : 1 + variant)) % FLEET_METHODS;
}

static void run_method(const bench_host *host, size_t number)
{
    em_method *method = add_method(host, number);
    em_edge_desc edges = {.size = sizeof edges, .count = EDGES};
    em_value_desc values = {.size = sizeof values, .count = SITES, .kind = EM_VALUE_TARGET};
    em_lane lane = em_lane_current();
    em_profile *profile;
    bench_check(em_edge_create(host->edges, method, &edges, &profile));
    em_count_by(em_profile_entry(profile), lane, count_of(number, EDGES));
    for (uint32_t edge = 0; edge < EDGES; edge++)
        em_count_by(em_profile_counter(profile, edge), lane, count_of(number, edge));
    bench_check(em_value_create(host->values, method, &values, &profile));
    for (uint32_t site = 0; site < SITES; site++)
        for (uint32_t call = 0; call < 3; call++)
            em_record(em_profile_value_site(profile, site), lane, target_of(number, site, call));
}

static double ms_since(double start_ns)
{
    return (bench_now_ns() - start_ns) / 1e6;
}

static void report(const char *what, size_t methods, const char *unit, double ours)
{
    bench_report((bench_row){.group = GROUP, .unit = unit, .ours = ours}, "%s, %zu methods", what,
                 methods);
}

static double time_merge(const em_saved_input *inputs, size_t count)
{
    double start_ns = bench_now_ns();
    em_saved *sum;
    bench_check(em_saved_merge(NULL, inputs, count, &sum));
    bench_check(em_saved_write(sum, "sum"));
    em_saved_destroy(sum);
    return ms_since(start_ns);
}

static double time_save(size_t methods, const char *path)
{
    bench_host host = host_open();
    for (size_t i = 0; i < methods; i++)
        run_method(&host, i);
    double start_ns = bench_now_ns();
    bench_check(em_manager_save(host.manager, path));
    double ms = ms_since(start_ns);
    em_manager_destroy(host.manager);
    return ms;
}

static void time_one_run(size_t methods)
{
    report("save", methods, "ms", time_save(methods, "run"));
    struct stat facts;
    if (stat("run", &facts) == 0)
        report("file size", methods, "bytes per method", (double)facts.st_size / (double)methods);

    bench_host host = host_open();
    for (size_t i = 0; i < methods; i++)
        add_method(&host, i);
    double start_ns = bench_now_ns();
    bench_check(em_manager_load(host.manager, "run"));
    report("load and match", methods, "ms", ms_since(start_ns));
    em_manager_destroy(host.manager);

    report("merge 2 files", methods, "ms",
           time_merge((em_saved_input[]){{"run", 1}, {"run", 1}}, 2));
}

/* The same counts and targets, in LLVM's text format. */
static void write_proftext(FILE *text)
{
    for (size_t method = 0; method < FLEET_METHODS; method++) {
        fprintf(text, "method_%zu\n1\n%d\n", method, EDGES + 1);
        for (uint32_t edge = EDGES + 1; edge-- > 0;)
            fprintf(text, "%u\n", (unsigned)count_of(method, edge));
        fprintf(text, "1\n0\n%d\n", SITES);
        for (uint32_t site = 0; site < SITES; site++)
            fprintf(text, "2\nmethod_%u:2\nmethod_%u:1\n", (unsigned)target_of(method, site, 1),
                    (unsigned)target_of(method, site, 0));
        fputc('\n', text);
    }
}

/* Writes the files "run" and "peer", and says whether the second could be made. */
static bool make_fleet_run(void)
{
    time_save(FLEET_METHODS, "run");
    FILE *text = fopen("run.proftext", "w");
    if (!text)
        exit(1);
    write_proftext(text);
    fclose(text);
    unlink("peer");
    return system(PROFDATA " merge run.proftext -o peer 2>/dev/null") == 0;
}

static void time_fleet(void)
{
    static char paths[FLEET][PATH_BYTES];
    static em_saved_input inputs[FLEET];
    bool has_peer = true;
    for (variant = 0; variant < FLEET_RUNS; variant++) {
        has_peer &= make_fleet_run();
        for (size_t i = variant; i < FLEET; i += FLEET_RUNS) {
            snprintf(paths[i], PATH_BYTES, "peer-%zu", i);
            has_peer = has_peer && link("peer", paths[i]) == 0;
            snprintf(paths[i], PATH_BYTES, "run-%zu", i);
            if (link("run", paths[i]) != 0)
                exit(1);
            inputs[i] = (em_saved_input){paths[i], 1};
        }
    }
    bench_row row = {.group = GROUP, .unit = "ms", .ours = time_merge(inputs, FLEET)};
    double start_ns = bench_now_ns();
    if (has_peer && system(PROFDATA " merge --num-threads=1 peer-* -o sum") == 0) {
        row.peer = ms_since(start_ns);
        row.peer_name = "llvm-profdata merge, 1 thread";
    }
    bench_report(row, "merge %d files, %d methods", FLEET, FLEET_METHODS);
}

/* An argument replaces the million. */
int main(int argc, char **argv)
{
    char folder[] = "em-bench-XXXXXX", removal[PATH_BYTES];
    const char *parent = getenv("TMPDIR");
    if (chdir(parent ? parent : "/tmp") || !mkdtemp(folder) || chdir(folder)) {
        perror("bench-saved: cannot make a scratch folder");
        return 1;
    }
    time_one_run(FLEET_METHODS);
    time_fleet();
    time_one_run(argc > 1 ? strtoul(argv[1], NULL, 10) : 1000000);
    snprintf(removal, sizeof removal, "rm -r ../%s", folder);
    return system(removal) != 0;
}
