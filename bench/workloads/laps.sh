# shellcheck shell=bash
# Runs workloads and reads the laps that they write (see laps.h). A RUN is the prefix of three files:
# RUN.out, RUN.laps and RUN.time, which holds the times of the start and the end.

export LC_ALL=C

# GLIBC_TUNABLES that give another program em-run's thresholds for malloc.
# shellcheck disable=SC2034
like_em_run=glibc.malloc.mmap_threshold=1048576:glibc.malloc.trim_threshold=2097152

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# timed RUN COMMAND...
timed() {
    local began=$EPOCHREALTIME
    LAPS=$1.laps "${@:2}" >"$1.out" || return
    echo "$began $EPOCHREALTIME" >"$1.time"
}

# over_laps RUN PROGRAM: awk, with at[0..n] the seconds from the start to the end of each round,
# `total` those to the exit, and pace(a, b) the mean seconds of the rounds after a, up to b.
over_laps() {
    awk 'function pace(a, b) {return (at[b] - at[a]) / (b - a)}
        NR == 1 {began = $1; total = $2 - $1; at[0] = 0; next}
        {at[++n] = $1 - began}
        END {'"$2"'}' "$1.time" "$1.laps"
}

# seconds RUN [ROUNDS]: to the exit. For fewer rounds than it ran, to the end of that round; for more,
# with the rest at the pace of its second half.
seconds() {
    over_laps "$1" "rounds = ${2:-n}
        print rounds < n ? at[rounds] : total + (rounds - n) * pace(int(n / 2), n)"
}

# steady_ms RUN: the time of a round in the last quarter.
steady_ms() {
    over_laps "$1" 'print 1000 * pace(int(n * 3 / 4), n)'
}

# warm_seconds RUN PEAK_MS: when eight rounds have first run at 90% of that speed, or "never".
warm_seconds() {
    over_laps "$1" "for (i = 9; i <= n && 0.9 * 1000 * pace(i - 8, i) > $2; i++);
        print i <= n ? at[i] : \"never\""
}
