#!/usr/bin/env bash
# What em-run gains by watching its optimised code, and what that costs.
#
#   bench/watching.sh [changes | turns | cost | overlap | time]... [-- EM-RUN OPTION...]
#
# CASES and KINDS choose among the corpus's cases and the kinds of bench/workloads/changes.c. Where
# two runs are compared, each is made TURNS times (3), in alternation. Files go to build/watching/.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/corpus/cases.sh
. bench/workloads/laps.sh
. bench/support/rows.sh

: "${BUILD:=build}" "${TURNS:=3}"
work=$BUILD/watching changes=$BUILD/workloads/changes em_prof=$BUILD/bin/em-prof

read -ra names <<<"${CASES:-${tuned[*]} ${held_out[*]}}"

# choose CASE: sets `program`, which is the bitcode and its arguments, for two or three seconds.
choose() {
    [[ ${cases[$1]-} ]] || die "'$1' is not one of: ${!cases[*]}"
    read -ra program <<<"${cases[$1]}"
    program=("$BUILD/workloads/${program[1]}.bc" "${program[@]:2}" $((6 * program[0])))
    make -s BUILD="$BUILD" "${program[0]}" >&2
}

each_kind() {
    make -s BUILD="$BUILD" "$changes.bc" >&2
    if [[ ${KINDS-} ]]; then tr ' ' '\n' <<<"$KINDS"; else "${em_run[@]}" "$changes.bc"; fi
}

# The time of a step two seconds after a change, beside that in a run which started as this one ends.
measure_changes() {
    local kind frame fresh changed turn
    for kind in $(each_kind); do
        for frame in returning endless; do
            fresh=$(for ((turn = 0; turn < TURNS; turn++)); do
                "${em_run[@]}" "$changes.bc" "$kind" $frame fresh
            done | middle)
            changed=$("${em_run[@]}" "$changes.bc" "$kind" $frame changed)
            table_row 'After a change' "${kind//_/ }, $frame" ns "$changed" 'a fresh start' "$fresh" \
                'within 1.15x' 'ours <= 1.15 * peer'
        done
    done
}

# Behaviours that take turns. If the compiles grow as the logarithm of the time, then the run's last
# three quarters have no more than its first.
measure_turns() {
    local kind counts
    for kind in ${KINDS:-bias call_target new_divisor}; do
        make -s BUILD="$BUILD" "$changes.bc" >&2
        "${em_run[@]}" --log "$changes.bc" "$kind" endless 8 2>"$work/turns.log" >/dev/null
        read -ra counts < <(awk -v kind="$kind" '$2 == "compile" && $3 == kind && $4 == "tier=1" {
            sub(/.* at=/, ""); if ($1 < 2) early++; else late++
        } END {print early + 0, late + 0}' "$work/turns.log")
        table_row 'Behaviours that take turns' "${kind//_/ }, seconds 2 to 8" compiles "${counts[1]}" \
            'the first 2 s' "${counts[0]}" 'no more' 'ours <= peer'
    done
}

measure_cost() {
    local name turn watch on off logs=0
    for name in "${names[@]}"; do
        choose "$name"
        for ((turn = 0; turn < TURNS; turn++)); do
            for watch in on off; do
                timed "$work/$name" "${em_run[@]}" --set llvm.watch=$watch "${program[@]}"
                echo "$watch $(steady_ms "$work/$name")"
            done
        done >"$work/$name.cost"
        on=$(sed -n 's/^on //p' "$work/$name.cost" | middle)
        off=$(sed -n 's/^off //p' "$work/$name.cost" | middle)
        table_row 'The cost of watching' "$name" ms "$on" 'not watched' "$off"
        logs+=" + log($on / $off)"
    done
    table_row 'The cost of watching' 'geometric mean' x "exp(($logs) / ${#names[@]})" 'not watched' 1 \
        'at most 2%' 'ours <= 1.02'
}

# overlap_rows CASE OLD NEW
overlap_rows() {
    local what share
    for what in method edge; do
        share=$("$em_prof" diff --json "$2" "$3" | grep -oP "\"${what}_overlap\": *\K[0-9.e-]+")
        table_row 'Overlap of profiles' "$1, ${what}s" % "100 * $share" - '"-"' 90% 'ours >= 90'
    done
}

# Tier 0 alone is slow, and all rounds are alike, so its run has a twentieth of them.
measure_overlap() {
    local name saving=("${em_run[@]}" --no-code-cache --save)
    for name in "${names[@]}"; do
        choose "$name"
        "${saving[@]}" "$work/first.emp" "${program[@]}" >/dev/null
        "${saving[@]}" "$work/second.emp" "${program[@]}" >/dev/null
        program[-1]=$((program[-1] / 20))
        "${saving[@]}" "$work/exact.emp" --no-tier-up "${program[@]}" >/dev/null
        overlap_rows "$name and --no-tier-up" "$work/exact.emp" "$work/first.emp"
        overlap_rows "$name, two runs" "$work/first.emp" "$work/second.emp"
    done
}

# libem charges a library's time to its caller, so perf's sample goes to the first of our frames.
# Libraries keep no frame pointers, so only their unwind tables lead to that frame.
perf_shares() {
    perf script -i "$work/perf.data" --no-inline -F comm,ip,sym,dso 2>/dev/null | awk -v RS= -F '\n' '{
        for (i = 2; i <= NF && $1 !~ /^em-/; i++)
            if ($i ~ /perf-[0-9]+\.map/) {split($i, words, " "); samples[words[2]]++; all++; break}
    } END {for (name in samples) print name, samples[name] / all}'
}

our_shares() {
    "$em_prof" export --format json "$work/time.emp" |
        jq -r '(.methods | map(.time_ns) | add) as $all | .methods[] | "\(.name) \(.time_ns / $all)"'
}

measure_time() {
    local name worst
    for name in "${names[@]}"; do
        choose "$name"
        perf record -q -e cpu-clock -F 1000 --call-graph dwarf,1024 -o "$work/perf.data" "${em_run[@]}" --module perfmap \
            --no-code-cache --save "$work/time.emp" "${program[@]}" >/dev/null
        worst=$(awk 'NR == FNR {gap[$1] += $2; next} {gap[$1] -= $2} END {
            for (name in gap) if (gap[name] ^ 2 > most ^ 2) most = gap[name]
            print 100 * sqrt(most ^ 2)}' <(our_shares) <(perf_shares))
        table_row "A method's share of time" "$name, the largest difference from perf" points "$worst" \
            - '"-"' 'within 5' 'ours <= 5'
    done
}

parts=()
while (($#)) && [[ $1 != -- ]]; do parts+=("$1") && shift; done
((${#parts[@]})) || parts=(changes turns cost overlap time)
em_run=("$BUILD/bin/em-run" -l stdc++ "${@:2}")
make -s -j"$(nproc)" BUILD="$BUILD" "$BUILD/bin/em-run" "$em_prof" >&2
mkdir -p "$work"
for part in "${parts[@]}"; do
    declare -F "measure_$part" >/dev/null || die "'$part' is not changes, turns, cost, overlap or time"
    "measure_$part"
done
