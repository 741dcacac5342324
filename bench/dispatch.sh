#!/usr/bin/env bash
# Full profiling of one kernel: libem beside the real clang, GCC and HotSpot. Times are nanoseconds
# per iteration, the best of five runs on one thread, and of two on two threads.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

BUILD=$(realpath "${BUILD:-build}")
work=$BUILD/dispatch
kernel=bench/workloads/dispatch.c
iterations=20000000

make -s BUILD="$BUILD" "$BUILD/lib/libem.a" "$BUILD/bin/em-run" "$BUILD/workloads/dispatch.bc" >&2
mkdir -p "$work"
clang-19 -O2 -pthread $kernel -o "$work/clang"
clang-19 -O2 -pthread -fprofile-generate="$work" $kernel -o "$work/clang-profiled"
gcc -O2 -pthread $kernel -o "$work/gcc"
gcc -O2 -pthread -fprofile-generate -fprofile-update=single $kernel -o "$work/gcc-profiled"
clang-19 -O2 -pthread -I. -Iinclude -include bench/dispatch/probes.h $kernel bench/dispatch/probes.c \
    bench/support/{bench,profiles}.c "$BUILD/lib/libem.a" -lm -o "$work/libem"
javac -d "$work" bench/workloads/Dispatch.java
rm -f "$work"/*.gcda "$work"/*.profraw

# best RUNS COMMAND...
best() {
    for ((run = 0; run < $1; run++)); do "${@:2}" 2>"$work/stderr"; done | sort -g | sed -n 1p
}

# row CASE UNIT OURS PEER_NAME PEER [GOAL CONDITION]: the figures are awk expressions.
row() {
    awk -v name="$1" -v unit="$2" -v peer_name="$4" -v goal="${6:--}" "BEGIN {
        ours = $3; peer = $5; OFS = \"\t\"
        verdict = goal == \"-\" ? \"-\" : (${7:-0}) ? \"met\" : \"missed\"
        print \"row\", \"Dispatch kernel\", name, unit, ours, peer_name, peer, goal, verdict }"
}

java=(java -cp "$work")
declare -A plain one two
plain[clang]=$(best 5 "$work/clang" 1)
plain[GCC]=$(best 5 "$work/gcc" 1)
plain[HotSpot]=$(best 5 "${java[@]}" -XX:TieredStopAtLevel=1 Dispatch 1)
one[clang]=$(best 5 "$work/clang-profiled" 1)
one[GCC]=$(best 5 "$work/gcc-profiled" 1)
one[HotSpot]=$(best 5 "${java[@]}" -XX:TieredStopAtLevel=3 Dispatch 1)
two[clang]=$(best 2 "$work/clang-profiled" 2)
two[GCC]=$(best 2 "$work/gcc-profiled" 2)
two[HotSpot]=$(best 2 "${java[@]}" -XX:TieredStopAtLevel=3 Dispatch 2)
ours_one=$(best 5 "$work/libem" 1)
ours_two=$(best 2 "$work/libem" 2)
counted=$(<"$work/stderr")

for peer in clang GCC HotSpot; do
    row "time added by probes, 1 thread" ns "$ours_one - ${plain[clang]}" "$peer" \
        "${one[$peer]} - ${plain[$peer]}" 2x '2 * ours <= peer'
done
for peer in clang GCC HotSpot; do
    row "2 threads" ns "$ours_two" "$peer" "${two[$peer]}" 20x '20 * ours <= peer'
done
row "2 threads" ns "$ours_two" "libem, 1 thread" "$ours_one" "within 1.1x" 'ours <= 1.1 * peer'
row "counts, 2 threads" "% kept" "100 * $counted / (2 * 5.5 * $iterations)" - '"-"' 100% 'ours == 100'

em_run=("$BUILD/bin/em-run" --no-tier-up "$BUILD/workloads/dispatch.bc")
run_one=$(best 5 "${em_run[@]}" 1)
run_two=$(best 2 "${em_run[@]}" 2)
row "em-run --no-tier-up, 2 threads" ns "$run_two" "em-run, 1 thread" "$run_one" "within 1.1x" 'ours <= 1.1 * peer'
row "em-run --no-tier-up, 2 threads" ns "$run_two" clang "${two[clang]}" 10x '10 * ours <= peer'
