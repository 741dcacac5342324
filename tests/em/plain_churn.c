/* Registers, compiles, deoptimises, unloads and forks over and over, and checks that memory stays
 * flat. `plain_churn SECONDS` goes on for that long, resting between rounds. */
#include "base/os.h"
#include "tests/support/check.h"
#include "tests/support/mock_host.h"
#include "tests/support/test_allocator.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { METHODS = 20, WARM_ROUNDS = 100, SHORT_ROUNDS = 400, FORK_EVERY = 20, REST_US = 10000 };

static long resident_kib(void)
{
    char line[100], *resident;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fgets(line, sizeof line, statm));
    fclose(statm);
    strtol(line, &resident, 10);
    return strtol(resident, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* A sanitizer's allocator may be locked at the fork, or hold freed memory back; qemu cannot start a
 * thread in the child. */
static bool runs_natively(void)
{
    const char *sanitizer = getenv("SAN"), *emulator = getenv("EMULATOR");
    return !(sanitizer && *sanitizer) && !(emulator && *emulator);
}

static void fork_amid_compiles(mock_host *host, const mock_method *methods)
{
    em_manager_fork(host->manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(host->manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    if (!child) {
        mock_settle(host);
        for (int i = 0; i < METHODS; i++)
            CHECK(mock_tier(&methods[i]) == 1 && methods[i].installed == mock_entry(&methods[i]));
        em_manager_destroy(host->manager);
        _exit(0);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static void churn(mock_host *host, uint64_t round)
{
    static mock_method methods[METHODS];
    em_module *module;
    CHECK_OK(em_module_register(host->manager, "churn", NULL, &module));
    for (int i = 0; i < METHODS; i++) {
        methods[i].installed = NULL;
        mock_register(host, &methods[i], 0, module);
        mock_pass(&methods[i], round, 20);
        mock_loop(&methods[i], round % MOCK_SITES, 20);
    }
    if (round % FORK_EVERY == 0 && runs_natively())
        fork_amid_compiles(host, methods);
    mock_settle(host);
    for (int i = 0; i < METHODS; i++) {
        CHECK_EQ(mock_pass(&methods[i], round + 1, 5), 5);
        mock_pass(&methods[i], round + 1, 40);
    }
    CHECK_OK(em_module_unload(module));
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    mock_settle(host);
    em_manager_reclaim(host->manager, EM_MARK_NOW);
}

/* A worker may still be freeing the last of the round. */
static void expect_no_more_blocks(const test_allocator *allocator, long most)
{
    uint64_t deadline_ns = emi_now_ns() + 120 * MOCK_SECOND;
    while (allocator->live > most && emi_now_ns() < deadline_ns)
        sched_yield();
    CHECK(allocator->live <= most);
}

int main(int count, char **arguments)
{
    enum { MOST_GROWTH_KIB = 512 };
    uint64_t seconds = count > 1 ? strtoull(arguments[1], NULL, 10) : 0;
    uint64_t end_ns = emi_now_ns() + seconds * MOCK_SECOND, round = 0;
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    mock_host *host =
        mock_host_create(&(mock_options){.settings = "workers=2, deopt.misses=5, queue.load=0",
                                         .allocator = &allocator.hook,
                                         .threshold = 10,
                                         .osr = true});
    long warm_live = 0, warm_kib = 0;
    for (; round < SHORT_ROUNDS || emi_now_ns() < end_ns; round++) {
        churn(host, round);
        if (round == WARM_ROUNDS) {
            warm_live = allocator.live;
            warm_kib = resident_kib();
        }
        if (round > WARM_ROUNDS)
            expect_no_more_blocks(&allocator, warm_live);
        if (seconds)
            usleep(REST_US);
    }
    long kib = resident_kib();
    em_stats stats = mock_stats(host);
    printf("%" PRIu64 " rounds, %" PRIu64 " compiles, %" PRIu64 " invalidations: %ld KiB resident, "
           "from %ld\n",
           round, stats.compiled, stats.invalidated, kib, warm_kib);
    if (runs_natively())
        CHECK(kib <= warm_kib + MOST_GROWTH_KIB);
    else
        puts("not checked in this build: forks, and resident memory");
    mock_host_destroy(host);
    return 0;
}
