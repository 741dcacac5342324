#!/usr/bin/env bash
# Runs the named tests, one for each core, and closes with "N passed, N failed, N skipped".
# `make check` builds them and sets BUILD, CC, CXX, CLANG, SAN, EMULATOR and UNBUILT.
#
#   test_*.c    a Criterion program; each of its cases counts
#   plain_*.c   a program, and test_*.sh, a script: status 0 passes, 77 skips and all else fails.
#               One that ends with a closing line of its own counts as those cases.
set -uo pipefail

# Without abort_on_error, a leak in a Criterion case is printed and the case passes.
export ASAN_OPTIONS=abort_on_error=1:allocator_may_return_null=1${ASAN_OPTIONS:+:$ASAN_OPTIONS}
export UBSAN_OPTIONS=print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
export TSAN_OPTIONS=halt_on_error=1:die_after_fork=0${TSAN_OPTIONS:+:$TSAN_OPTIONS}
# Tests that call make start afresh.
unset MAKEFLAGS MFLAGS MAKELEVEL ONLY CRITERION_TEST_PATTERN

# Prints a test's "PASSED FAILED SKIPPED", given its source, log and exit status.
tally() {
    local counts
    if [[ ${1##*/} == test_*.c ]]; then
        counts=$(awk '/^ok .*# SKIP/ {s++; next} /^ok/ {p++} /^not ok/ {f++}
                      END {print p + 0, f + 0, s + 0}' "$2.tap" 2>/dev/null)
    else
        counts=$(tail -n 1 "$2" |
            sed -nE 's/^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$/\1 \2 \3/p')
        [[ $counts ]] || case $3 in 0) counts="1 0 0" ;; 77) counts="0 0 1" ;; esac
    fi
    local passed failed skipped
    read -r passed failed skipped <<<"${counts:-0 0 0}"
    # A bad status fails whatever was counted, and so does a test that ran no case.
    if (($3 != 0 && $3 != 77 || passed + skipped == 0)); then
        failed=$((failed > 0 ? failed : 1))
    fi
    echo "$passed $failed $skipped"
}

run_one() {
    local log=$BUILD/logs/$1.log command passed failed skipped
    mkdir -p "${log%/*}"
    rm -f "$log.tap"
    case ${1##*/} in
    *.sh) command=(bash "$1") ;;
    test_*) command=("$BUILD/${1%.c}" --jobs=1 "--tap=$log.tap") ;;
    *) read -ra command <<<"$EMULATOR" && command+=("$BUILD/${1%.c}") ;;
    esac
    local status user system TIMEFORMAT='%0R %1U %1S' seconds
    { time timeout --verbose --foreground -k 10 900 "${command[@]}" >"$log" 2>&1 </dev/null; } 2>"$log.time"
    status=$?
    read -r seconds user system < <(tail -n 1 "$log.time" | tr -d .,)
    read -r passed failed skipped < <(tally "$1" "$log" "$status")
    echo "$passed $failed $skipped" >>"$tallies"

    local verdict=ok details=
    if ((failed)); then
        verdict=FAIL details=$(tail -n 100 "$log" && echo "exit status $status; see $log")
    elif ((skipped)); then
        ((passed)) || verdict=skip
        details=$(grep -his skip "$log" "$log.tap" | grep -v ' passed, ' || tail -n 1 "$log")
    fi
    printf '%-4s  %-56s %4d passed %4d s, %3d s of CPU\n%s' "$verdict" "$1" "$passed" "$seconds" \
        $(((10#$user + 10#$system + 5) / 10)) "${details:+    ${details//$'\n'/$'\n'    }$'\n'}"
}

tallies=$(mktemp)
trap 'rm -f "$tallies"' EXIT
export tallies
export -f tally run_one

for source in $UNBUILT; do
    echo "skip  $source: it needs a package that this build lacks or leaves out"
    echo "0 0 1" >>"$tallies"
done
# Scripts are the slowest, so they start first.
# shellcheck disable=SC2016 # the inner shell expands $1
printf '%s\n' "$@" | awk '/\.sh$/ {print; next} NF {rest = rest $0 "\n"} END {printf "%s", rest}' |
    xargs -r -n 1 -P "${TEST_JOBS:-$(nproc)}" bash -c 'run_one "$1"' -
ran=$?
awk -v ran="$ran" '{p += $1; f += $2; s += $3}
    END {printf "%d passed, %d failed, %d skipped\n", p, f, s; exit f || ran || !(p + s)}' "$tallies"
