#!/usr/bin/env bash
# Full profiling of one kernel: libem beside the real clang, GCC and HotSpot. Times are nanoseconds
# per iteration. How well the kernel's indirect calls are predicted depends on where its code falls,
# so each C program is built with five alignments, and each figure is the median of five runs.
# The peers on two threads take seconds, and run once.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh

BUILD=$(realpath "${BUILD:-build}")
work=$BUILD/dispatch
kernel=bench/workloads/dispatch.c
iterations=20000000

make -s BUILD="$BUILD" "$BUILD/lib/libem.a" "$BUILD/bin/em-run" "$BUILD/workloads/dispatch.bc" >&2
mkdir -p "$work"
alignments=(16 32 64 128 256)
for alignment in "${alignments[@]}"; do
    flags=(-O2 -pthread "-falign-functions=$alignment" "$kernel" -o)
    clang-19 "${flags[@]}" "$work/clang.$alignment"
    clang-19 "${flags[@]}" "$work/clang-profiled.$alignment" -fprofile-generate="$work"
    gcc "${flags[@]}" "$work/gcc.$alignment"
    gcc "${flags[@]}" "$work/gcc-profiled.$alignment" -fprofile-generate -fprofile-update=single
    clang-19 "${flags[@]}" "$work/libem.$alignment" -I. -Iinclude -include bench/dispatch/probes.h \
        bench/dispatch/probes.c bench/support/{bench,profiles}.c "$BUILD/lib/libem.a" -lm
done
javac -d "$work" bench/workloads/Dispatch.java
rm -f "$work"/*.gcda "$work"/*.profraw

# median COMMAND...: an @ in the command stands for the alignment.
median() {
    for alignment in "${alignments[@]}"; do "${@/%@/$alignment}" 2>"$work/stderr"; done |
        sort -g | sed -n 3p
}

# row CASE UNIT OURS PEER_NAME PEER [GOAL CONDITION]: the figures are awk expressions.
row() {
    table_row "Dispatch kernel" "$@"
}

java=(java -cp "$work")
declare -A plain one two
plain[clang]=$(median "$work/clang.@" 1)
plain[GCC]=$(median "$work/gcc.@" 1)
plain[HotSpot]=$(median "${java[@]}" -XX:TieredStopAtLevel=1 Dispatch 1)
one[clang]=$(median "$work/clang-profiled.@" 1)
one[GCC]=$(median "$work/gcc-profiled.@" 1)
one[HotSpot]=$(median "${java[@]}" -XX:TieredStopAtLevel=3 Dispatch 1)
two[clang]=$("$work/clang-profiled.16" 2)
two[GCC]=$("$work/gcc-profiled.16" 2)
two[HotSpot]=$("${java[@]}" -XX:TieredStopAtLevel=3 Dispatch 2)
ours_one=$(median "$work/libem.@" 1)
plain_two=$(median "$work/clang.@" 2)
ours_two=$(median "$work/libem.@" 2)
counted=$(<"$work/stderr")

for peer in clang GCC HotSpot; do
    row "time added by probes, 1 thread" ns "$ours_one - ${plain[clang]}" "$peer" \
        "${one[$peer]} - ${plain[$peer]}" 2x '2 * ours <= peer'
done
for peer in clang GCC HotSpot; do
    row "2 threads" ns "$ours_two" "$peer" "${two[$peer]}" 20x '20 * ours <= peer'
done
row "2 threads" ns "$ours_two" "libem, 1 thread" "$ours_one" "within 1.1x" 'ours <= 1.1 * peer'
row "2 threads" ns "$ours_two" "no probes at all" "$plain_two"
row "counts, 2 threads" "% kept" "100 * $counted / (2 * 5.5 * $iterations)" '' '' 100% 'ours == 100'

em_run=("$BUILD/bin/em-run" --no-tier-up "$BUILD/workloads/dispatch.bc")
run_one=$(median "${em_run[@]}" 1)
run_two=$(median "${em_run[@]}" 2)
row "em-run --no-tier-up, 2 threads" ns "$run_two" "em-run, 1 thread" "$run_one" "within 1.1x" 'ours <= 1.1 * peer'
row "em-run --no-tier-up, 2 threads" ns "$run_two" clang "${two[clang]}" 10x '10 * ours <= peer'
