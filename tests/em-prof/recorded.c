/* Runs a made-up program on a fake clock under the given settings, and saves its recording. It
 * prints how long the run took. Compiles stop the program, and make a call four times as fast.
 *
 * Usage: recorded SETTINGS FILE */
#include "tests/support/check.h"
#include "tests/support/mock_host.h"

#include <em/watch.h>

#include <inttypes.h>

enum { CALL_NS = 400, BATCH = 100 };

static void run(mock_host *host, const char *name, int calls)
{
    mock_method *method = mock_add(host, name, 100, NULL);
    for (; calls > 0; calls -= BATCH) {
        uint32_t tier = mock_tier(method);
        uint64_t ns = (uint64_t)BATCH * CALL_NS / (tier ? 4 : 1);
        host->now_ns += ns;
        em_method_add_time(method->method, tier, ns, BATCH);
        mock_call(method, BATCH);
        em_manager_poll(host->manager, 1);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    mock_host *host =
        mock_host_create(&(mock_options){.settings = argv[1], .compile_ns = MOCK_SECOND / 100});
    uint64_t began_ns = host->now_ns;
    run(host, "long", 2000000);
    for (int i = 0; i < 30; i++) {
        char name[16];
        snprintf(name, sizeof name, "brief%d", i);
        run(host, name, 5000);
    }
    printf("%" PRIu64 "\n", host->now_ns - began_ns);
    CHECK_OK(em_manager_save(host->manager, argv[2]));
    mock_host_destroy(host);
}
