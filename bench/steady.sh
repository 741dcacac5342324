#!/usr/bin/env bash
# Compares em-run's steady state with native code: small programs with clang -O2, and the corpus with
# clang's profile-guided build of the whole program, trained on the input that is timed.
#
#   bench/steady.sh [CASE | small | tuned | held-out]... [-- EM-RUN OPTION...]
#
# Each side runs TURNS times (3), in alternation, and the medians are compared. TURNS=0 only builds.
# The rounds' checksums must equal the native ones. Files go to build/steady/.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh
. bench/workloads/laps.sh

: "${BUILD:=build}" "${CLANG:=clang-19}" "${TURNS:=3}" "${EM_RUN:=$BUILD/bin/em-run}"
work=$BUILD/steady applications=$BUILD/applications
export GLIBC_TUNABLES=$like_em_run

small=()
for source in bench/small/*.c bench/small/*.cpp; do
    source=${source##*/}
    small+=("${source%.*}")
done
tuned=(duktape-mixed duktape-simulate image json tiles formulas lua bzip2)
held_out=(font toml sqlite zstd) # never look at these while tuning

# Sets `bitcode`, `rounds` and, for an application, the `marker` of the line that ends a round.
choose() {
    name=$1 marker='' bitcode=$BUILD/workloads/${1/duktape-*/js}.bc
    case $name in
    duktape-mixed) rounds=300 ;;
    duktape-simulate | image | json | font) rounds=700 ;;
    tiles | toml | formulas) rounds=500 ;;
    lua) rounds=320 marker=. ;;
    bzip2) rounds=48 marker=' out\.$' ;;
    sqlite) rounds=12 marker='^[0-9a-f]{56}' ;;
    zstd) rounds=48 marker='text\.zst' ;;
    *)
        [[ " ${small[*]} " == *" $name "* ]] || die "'$name' is not one of: ${tuned[*]} ${held_out[*]} ${small[*]}"
        rounds=300
        ;;
    esac
    [[ ! $marker ]] || bitcode=$applications/$name.bc
}

# arguments_for ROUNDS: sets `arguments`.
arguments_for() {
    local each=() i
    case $name in
    duktape-mixed) arguments=(bench/workloads/mixed.js "$1") ;;
    duktape-simulate) arguments=(bench/corpus/simulate.js "$1") ;;
    lua) arguments=(bench/applications/workload.lua "$1") ;;
    bzip2) arguments=(-vkf) each=("$work/text") ;;
    zstd) arguments=(-vkf -13 --single-thread --no-progress) each=("$work/text") ;;
    sqlite) arguments=(-init /dev/null -bail :memory:) each=('.open :memory:' '.read bench/applications/workload.sql') ;;
    *) arguments=("$1") ;;
    esac
    for ((i = 0; i < $1; i++)); do arguments+=("${each[@]}"); done
}

# An application writes no laps, so they are taken from the times of its lines.
stamp_lines() {
    local line
    stdbuf -oL "$@" 2>&1 | while read -r line; do
        [[ ! $line =~ $marker ]] || echo "$EPOCHREALTIME ${line//[[:space:]]/_}"
    done >"$LAPS"
}

# run LABEL ROUNDS COMMAND...
run() {
    arguments_for "$2"
    timed "$work/$name.$1" ${marker:+stamp_lines} "${@:3}" "${arguments[@]}" || die "$name failed as $1"
}

# The bitcode names its instruction set, so that is where native code gets the one that em-run uses.
widen() {
    local feature features=''
    for feature in pni:sse3 ssse3 sse4_1:sse4.1 sse4_2:sse4.2 avx avx2 bmi1:bmi bmi2 abm:lzcnt popcnt movbe; do
        ! grep -qw "${feature%:*}" /proc/cpuinfo || features+=",+${feature#*:}"
    done
    llvm-dis-19 "$bitcode" -o - | sed "/^attributes/s/\(\"target-features\"=\"[^\"]*\)/\1$features/" |
        llvm-as-19 -o "$work/$name.bc"
}

compile() {
    "$CLANG" -O2 "$work/$name.bc" "$@" -Wl,--as-needed -lstdc++ -lm -lz
}

# build native|pgo
build() {
    local program=$work/$name.$1
    if [[ $marker ]]; then
        [[ -f $applications/text ]] || make -s BUILD="$BUILD" applications
        head -c 1M "$applications/text" >"$work/text"
    else
        make -s BUILD="$BUILD" "$bitcode"
    fi
    [[ ! $program -nt $bitcode ]] || return 0
    widen
    if [[ $1 == pgo ]]; then
        compile -fprofile-generate -o "$program.training"
        LLVM_PROFILE_FILE=$program.raw run training $((rounds / 10 + 1)) "$program.training"
        llvm-profdata-19 merge "$program.raw" -o "$program.profile"
        compile -fprofile-use="$program.profile" -o "$program"
    else
        compile -o "$program"
    fi
}

# run_checked native|pgo [OPTION]...: em-run's rounds must begin with those of that side's last run.
run_checked() {
    local theirs=$work/$name.$1.laps
    run em-run "$rounds" "$EM_RUN" -l stdc++ -l z "${options[@]}" "${@:2}" "$bitcode"
    cmp <(cut -d' ' -f2 "$theirs") <(head -n "$(wc -l <"$theirs")" "$work/$name.em-run.laps" | cut -d' ' -f2) >&2 ||
        die "$name does not agree with native code"
}

# race GROUP native|pgo GOAL MOST_RATIO: prints the chosen case's row.
race() {
    local turn ours=() theirs=() peer='clang -O2' their_rounds=$rounds
    [[ $2 == native ]] || peer='clang PGO'
    build "$2" >&2
    ((TURNS)) || return 0
    [[ $name != sqlite ]] || their_rounds=4 # each is long, and the same as the first
    for ((turn = 0; turn < TURNS; turn++)); do
        run "$2" "$their_rounds" "$work/$name.$2"
        run_checked "$2"
        ours+=("$(steady_ms "$work/$name.em-run")") theirs+=("$(steady_ms "$work/$name.$2")")
    done
    table_row "$1" "$name" ms "$(printf '%s\n' "${ours[@]}" | middle)" \
        "$peer" "$(printf '%s\n' "${theirs[@]}" | middle)" "$3" "ours <= $4 * peer"
    [[ $name == chosen_* ]] || return 0
    run_checked "$2" --set llvm.contexts=off
    table_row 'What contexts are worth to shared helpers' "$name" ms "$(printf '%s\n' "${ours[@]}" | middle)" \
        'without contexts' "$(steady_ms "$work/$name.em-run")"
}

race_all() {
    local each
    for each; do
        choose "$each"
        if [[ " ${tuned[*]} " == *" $name "* ]]; then
            race 'Steady state beside PGO' pgo 'within 10%' 1.1
        elif [[ " ${held_out[*]} " == *" $name "* ]]; then
            race 'Steady state beside PGO, held out' pgo 'within 10%' 1.1
        elif [[ $name == chosen_* ]]; then
            race 'Shared helpers' pgo 2x 0.5
        else
            race 'Small programs' native 'within 25%' 1.25
        fi
    done
}

# Passes the rows on, and adds each group's geometric mean.
add_means() {
    awk -F '\t' -v OFS='\t' '{
        logs[$2] += log($5 / $7); counts[$2]++; peers[$2] = $6
        print; fflush()
    } END {
        for (group in logs) {
            mean = exp(logs[group] / counts[group]); aimed = group ~ /PGO/
            print "row", group, "geometric mean", "x", mean, peers[group], 1, aimed ? "1.05x" : "-",
                !aimed ? "-" : mean * 1.05 <= 1 ? "met" : "missed"
        }
    }'
}

names=()
for (( ; $#; )); do
    case $1 in
    small) names+=("${small[@]}") ;;
    tuned) names+=("${tuned[@]}") ;;
    held-out) names+=("${held_out[@]}") ;;
    --) shift && break ;;
    *) names+=("$1") ;;
    esac
    shift
done
options=("$@")
((${#names[@]})) || names=("${small[@]}" "${tuned[@]}" "${held_out[@]}")
[[ -x $EM_RUN ]] || make -s -j"$(nproc)" BUILD="$BUILD" "$EM_RUN" >&2
mkdir -p "$work"
race_all "${names[@]}" | add_means
