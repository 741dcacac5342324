/* Models of other runtimes' policies, written from their published rules, and a schedule that knows
 * the future. Each is given the same recording and the same compilers as libem. */
#ifndef BENCH_POLICY_PEERS_H
#define BENCH_POLICY_PEERS_H

#include "tools/em-prof/replay/simulator.h"

typedef enum peer { PEER_COUNTER, PEER_HOTSPOT, PEER_DOTNET, PEER_JIKES, PEERS } peer;

/* `scale` multiplies the peer's published thresholds. Jikes RVM has none, so there it multiplies
 * what a compile is taken to cost. With `variant`, the counter's threshold grows with size, HotSpot
 * drops no idle task, .NET has no start-up delay, and Jikes RVM takes 8,000 samples a second, at no
 * cost, in place of 250. */
simulation simulate_peer(const recording *run, peer which, double scale, bool variant);

/* The best of several schedules that see all of the recording. It is not proved optimal. */
simulation simulate_foresight(const recording *run);

#endif
