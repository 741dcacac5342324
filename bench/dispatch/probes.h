/* The probes of full profiling for bench/workloads/dispatch.c: a checking probe at each entry and
 * at the loop, a counter on the branch's one edge off the spanning tree, and a value probe at each
 * call. Each function fetches the lane and its addresses once; a JIT would have those as constants.
 */
#ifndef BENCH_DISPATCH_PROBES_H
#define BENCH_DISPATCH_PROBES_H

#include <em/probe.h>

enum { DISPATCH_TARGETS = 4, DISPATCH_CALLS = 2 };

extern _Thread_local em_lane dispatch_lane __attribute__((tls_model("local-exec")));
extern em_counter *dispatch_entries[DISPATCH_TARGETS], *dispatch_loop, *dispatch_arm;
extern em_value_site *dispatch_calls[DISPATCH_CALLS];

void dispatch_start_thread(void);

#define PROBE_THREAD()                                           \
    dispatch_start_thread();                                     \
    const em_lane lane = dispatch_lane;                          \
    em_counter *const loop = dispatch_loop, *arm = dispatch_arm; \
    em_value_site *const calls[] = {dispatch_calls[0], dispatch_calls[1]}
#define PROBE_ENTRY(n) em_check(dispatch_entries[n], dispatch_lane)
#define PROBE_LOOP() em_check(loop, lane)
#define PROBE_ARM() em_count(arm, lane)
#define PROBE_CALL(n, target) em_record(calls[n], lane, (uintptr_t)(target))

#endif
