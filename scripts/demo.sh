#!/usr/bin/env bash
# `make demo`: runs Duktape under em-run, shows what happened, and checks the result.
set -euo pipefail
. bench/workloads/laps.sh

rounds=400 native_result=18626153 # what `make build/workloads/js.native` prints for them
run=${BUILD:=build}/bin/em-run
workload=("$BUILD/workloads/js.bc" bench/workloads/mixed.js)

fail() {
    echo "demo: $1" >&2
    exit 1
}

[[ -x $run ]] || fail "em-run was not built; it needs x86-64 Linux and LLVM 19"
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

printf '\n$ em-run --log --dump-values FILE %s %s\n' "${workload[*]}" "$rounds"
timed "$out/tiered" "$run" --log --dump-values "$out/values" "${workload[@]}" "$rounds" \
    2>"$out/log" || fail "em-run failed: $(tail -n 1 "$out/log")"
result=$(<"$out/tiered.out")
[[ $result == "$native_result" ]] || fail "it printed $result, and native code prints $native_result"
echo "$result, as the native build prints"

printf '\nWhat was promoted, and when\n'
awk '$2 != "compile" {next}
    $4 == "tier=0" {first++; next}
    {
        loop = $5 ~ /^osr/
        loops += loop
        line[++n] = sprintf("  %6.3f s  %s%s", substr($(5 + loop), 4), $3,
            loop ? ", inside a running loop" : "")
    }
    END {
        for (i = 1; i <= n; i++)
            if (i <= 8 || i % int(n / 6 + 1) == 0 || i == n)
                print (i > shown + 1 ? "            ...\n" : "") line[shown = i]
        printf "  %d compiles with probes, and %d optimised, of which %d entered a loop\n", first, n, loops
        exit !n
    }' "$out/log" || fail "nothing was promoted"

printf '\nMilliseconds for a round of the script\n'
timed "$out/baseline" "$run" --no-tier-up "${workload[@]}" 16
awk -v start="$(seconds "$out/tiered" 1)" -v before="$(steady_ms "$out/baseline")" \
    -v after="$(steady_ms "$out/tiered")" 'BEGIN {
        printf "  %6.1f  the first, with loading and first compiles\n", 1000 * start
        printf "  %6.1f  before promotion, from a second run with --no-tier-up\n", before
        printf "  %6.1f  after it, in the last quarter: %.1f times as fast\n", after, before / after
    }'

# busiest KIND COUNT: those sites, with their three likeliest values.
busiest() {
    awk -v kind="($1" -v count="$2" '/^[^ ]/ {events[++n] = index($0, kind) ? $(NF - 1) : 0; rows = 0}
        rows++ <= 3 {text[n] = text[n] "  " $0 "\n"}
        END {
            while (count--) {
                top = 1
                for (i = 1; i <= n; i++)
                    if (events[i] + 0 > events[top] + 0) top = i
                printf "%s", text[top]
                events[top] = 0
            }
        }' "$out/values"
}

printf '\nThe busiest value sites, as the probes saw them\n'
busiest call 3
busiest length 1
busiest divisor 1
