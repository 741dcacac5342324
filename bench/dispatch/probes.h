/* The probes of full profiling for bench/workloads/dispatch.c: a checking probe at each entry and
 * at the loop, a counter on the branch's one edge off the spanning tree, and a value probe at each
 * call. As in generated code, the lane comes from a thread-local word. */
#ifndef BENCH_DISPATCH_PROBES_H
#define BENCH_DISPATCH_PROBES_H

#include <em/probe.h>

enum { DISPATCH_TARGETS = 4, DISPATCH_CALLS = 2 };

extern _Thread_local em_lane dispatch_lane __attribute__((tls_model("local-exec")));
extern em_counter *dispatch_entries[DISPATCH_TARGETS], *dispatch_loop, *dispatch_arm;
extern em_value_site *dispatch_calls[DISPATCH_CALLS];

void dispatch_start_thread(void);

#define PROBE_THREAD() dispatch_start_thread()
#define PROBE_ENTRY(n) em_check(dispatch_entries[n], dispatch_lane)
#define PROBE_LOOP() em_check(dispatch_loop, dispatch_lane)
#define PROBE_ARM() em_count(dispatch_arm, dispatch_lane)
#define PROBE_CALL(n, target) em_record(dispatch_calls[n], dispatch_lane, (uintptr_t)(target))

#endif
