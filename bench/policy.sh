#!/usr/bin/env bash
# The default policy: replayed beside models of others, and in real runs beside a sweep of thresholds.
# The real runs also check what `em-prof tune` predicts. Files go to build/policy/.
#
# SWEEP names the programs of the real runs, and REPEATS says how many runs each figure is the median of.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh

: "${BUILD:=build}" "${SWEEP=duktape image json tiles}" "${REPEATS:=3}"
work=$BUILD/policy
rm -rf "$work" && mkdir -p "$work/recordings"

# Rounds for about half a second of native code, program, arguments.
declare -A programs=(
    [duktape]="40 js bench/workloads/mixed.js"
    [image]="130 image"
    [json]="135 json"
    [tiles]="70 tiles"
    [font]="130 font"
    [toml]="85 toml"
)

# run NAME ROUNDS [OPTION]...: prints the seconds that it took. ROUNDS may be empty, for the usual.
run() {
    local rounds program arguments began=$EPOCHREALTIME
    read -r rounds program arguments <<<"${programs[$1]}"
    "$BUILD/bin/em-run" -l stdc++ "${@:3}" "$BUILD/workloads/$program.bc" ${arguments:+"$arguments"} \
        "${2:-$rounds}" >/dev/null 2>"$work/errors" || { cat "$work/errors" >&2 && return 1; }
    awk "BEGIN {print $EPOCHREALTIME - $began}"
}

for name in "${!programs[@]}"; do
    read -r _ program _ <<<"${programs[$name]}"
    [[ -f $BUILD/workloads/$program.bc ]] || make -s BUILD="$BUILD" "$BUILD/workloads/$program.bc" >&2
    run "$name" 1 --set record=on --save "$work/recordings/$name-short" >/dev/null
    run "$name" '' --set record=on --save "$work/recordings/$name" >/dev/null
done

# A first run of the VM measures its compiles, and a second counts all the work in tier 0.
for source in examples/vm/programs/*.vm; do
    "$BUILD/bin/example-vm" --save "$work/costs" "$source" >/dev/null
    "$BUILD/bin/example-vm" --set record=on,tier.max=0 --load "$work/costs" \
        --save "$work/recordings/${source##*/}" "$source" >/dev/null
done
"$BUILD/bench/replay" "$work"/recordings/*

sweep=(patience=1)
for power in 3 4 5 6; do
    sweep+=("threshold.entry=1e$power,threshold.backedge=1e$((power + 1)),threshold.site=1e$((power + 1))")
done
for name in $SWEEP; do
    for ((i = 0; i < REPEATS; i++)); do
        for settings in "${sweep[@]}"; do
            run "$name" '' --set "$settings" >>"$work/$name.$settings"
        done
    done
    ours=$(middle <"$work/$name.patience=1")
    best=$(for settings in "${sweep[@]:1}"; do middle <"$work/$name.$settings"; done | sort -g | sed -n 1p)
    table_row 'The default policy in real runs' "$name" s "$ours" 'the best thresholds of a sweep' "$best" \
        'within 5%' 'ours <= 1.05 * peer'
    "$BUILD/bin/em-prof" tune --json "$work/recordings/$name" >"$work/$name.json"
    error=$(for settings in "${sweep[@]:1}"; do
        # shellcheck disable=SC2016
        jq --arg settings "$settings" --argjson real "$(middle <"$work/$name.$settings")" --argjson ours "$ours" \
            '.replayed_ns as $base | .trials[] | select(.settings == $settings) |
                (.predicted_ns / $base - $real / $ours) * 100 | fabs' "$work/$name.json"
    done | awk '{sum += $1} END {print sum / NR}')
    table_row "Mean error of the changes that em-prof tune predicts" "$name" points "$error"
done
