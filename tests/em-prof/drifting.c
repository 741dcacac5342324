/* drifting FILE PHASES: saves the profile of a watched function on a fake clock. Its guarded value
 * is 10 for a second, and in each later phase it is another for a while. */
#include "tests/em/watched_host.h"

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    start_host("", 1);
    host.guards = true;
    function *f = add_function("f", (behaviour){.taken = 0.5, .trips = 1, .value = 10});
    run(f, call, 1000);
    for (uint64_t phase = 1; phase < strtoul(argv[2], NULL, 10); phase++) {
        f->does.value = 10 + phase;
        for (int compiles = f->compiles, ms = 0; f->compiles == compiles && ms < 10000; ms++)
            run(f, call, 1);
        run(f, call, 200);
    }
    CHECK_OK(em_manager_save(host.manager, argv[1]));
    stop_host();
    return 0;
}
