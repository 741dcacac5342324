#!/usr/bin/env bash
# Times real programs from bitcode to exit: em-run, four fixed strategies and native code.
#
#   bench/corpus.sh [CASE]...                     everything, or those cases; about nine minutes
#   bench/corpus.sh --try CASE LENGTH [OPTION]... one run of em-run with those options, beside native
#
# LENGTH is short, medium or long. Every run's checksums are compared with the native ones. To save
# time, each fixed strategy makes one medium run, stopped two seconds after its first round. Its
# other times are projected from that run's laps, and marked; the best at each length runs in full.
# FULL=1 runs them all in full, which takes about half an hour. Files go to build/corpus/.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/corpus/cases.sh
. bench/support/rows.sh
. bench/workloads/laps.sh

: "${BUILD:=build}"
work=$BUILD/corpus

strategies=(mcjit-O0 lli orc-lazy opt-lli)
declare -A opt_seconds

# choose CASE LENGTH: sets name, length, rounds, program and arguments.
choose() {
    [[ ${cases[$1]-} ]] || die "unknown case '$1'; the cases are: ${tuned[*]} ${held_out[*]}"
    name=$1 length=$2
    read -r rounds program arguments <<<"${cases[$name]}"
    program=$BUILD/workloads/$program
    case $length in
    short) rounds=1 ;;
    medium) ;;
    long) rounds=$((rounds * 10)) ;;
    *) die "unknown length '$length'; use short, medium or long" ;;
    esac
}

build() {
    make -s -j"$(nproc)" BUILD="$BUILD" "$BUILD/bin/em-run" "$program.bc" "$program.native" >&2
    mkdir -p "$work"
}

# run LABEL HOW [OPTION]...: runs the chosen case, checks it, and sets `run` to its files.
run() {
    local tunables='' command native=$work/$name.$length.native em_run=("$BUILD/bin/em-run" -l stdc++)
    run=$work/$name.$length.$1
    case $2 in
    native) command=("$program.native") ;;
    em-run) command=("${em_run[@]}" "${@:3}" "$program.bc") ;;
    uncached) command=("${em_run[@]}" --load "$work/profile" --no-code-cache "$program.bc") ;;
    warm) # each run has a copy of the cache, since it adds to it
        rm -rf "$work/cache" && cp -a "$work/trained" "$work/cache"
        command=("${em_run[@]}" --load "$work/profile" --code-cache "$work/cache" "$program.bc")
        ;;
    mcjit-O0) command=(lli-19 -O0 -jit-kind=mcjit "$program.bc") ;;
    lli) command=(lli-19 "$program.bc") ;;
    orc-lazy) command=(lli-19 -jit-kind=orc-lazy "$program.bc") ;;
    opt-lli) command=(lli-19 "$program.opt.bc") ;;
    esac
    [[ ${command[0]} == "${em_run[0]}" ]] || tunables=$like_em_run
    GLIBC_TUNABLES=$tunables timed "$run" "${command[@]}" ${arguments:+"$arguments"} "$rounds" ||
        die "$run failed"
    if [[ ${LAPS_SECONDS-} ]]; then
        cmp <(cut -d' ' -f2 "$run.laps") <(cut -d' ' -f2 "$native.laps" | head -n "$(wc -l <"$run.laps")")
    else
        cmp "$run.out" "$native.out"
    fi >&2 || die "$run does not agree with native code"
}

# median_seconds COUNT LABEL HOW [OPTION]...
median_seconds() {
    local i
    for ((i = 0; i < $1; i++)); do
        run "${@:2}"
        seconds "$run"
    done | middle
}

# opt does the same work at each length, so it runs once and its time is added to each.
optimise() {
    [[ ! ${opt_seconds[$program]-} ]] || return 0
    local began=$EPOCHREALTIME
    opt-19 -O2 "$program.bc" -o "$program.opt.bc"
    opt_seconds[$program]=$(awk "BEGIN {print $EPOCHREALTIME - $began}")
}

# record KIND FIELD...: a line for bench/corpus/report.awk.
record() {
    local set=tuned
    [[ " ${held_out[*]} " != *" $name "* ]] || set=held-out
    echo "$1 $name $set ${*:2}" >>"$work/records"
}

# with_opt STRATEGY SECONDS
with_opt() {
    awk "BEGIN {print $2 + (\"$1\" == \"opt-lli\") * ${opt_seconds[$program]}}"
}

# Prints "SECONDS STRATEGY measured|projected" for each fixed strategy.
survey() {
    local strategy how
    for strategy in "${strategies[@]}"; do
        if [[ ${FULL-} ]]; then
            run "$strategy" "$strategy"
        elif [[ $length == medium ]]; then
            LAPS_SECONDS=2 run "$strategy" "$strategy"
        else
            run=$work/$name.medium.$strategy
        fi
        how=projected
        (($(wc -l <"$run.laps") != rounds)) || how=measured
        echo "$(with_opt "$strategy" "$(seconds "$run" "$rounds")") $strategy $how"
    done
}

# Runs of a second or so are made three times.
race() {
    local time strategy how surveyed best=yes repeats=3
    [[ $length != long ]] || repeats=1
    for strategy in native em-run; do
        time=$(median_seconds $repeats $strategy $strategy)
        record time "$length" $strategy "$time" measured
    done
    [[ $length == short ]] || repeats=1
    surveyed=$(survey | sort -g)
    while read -r -u 3 time strategy how; do
        if [[ $best && ($how == projected || $repeats -gt 1) ]]; then
            time=$(median_seconds $repeats "$strategy" "$strategy")
            time=$(with_opt "$strategy" "$time") how=measured
        fi
        record time "$length" "$strategy" "$time" "$how"
        best=
    done 3<<<"$surveyed"
}

# train: saves a profile of the chosen case, and the code cache as that run left it.
train() {
    rm -rf "$work/trained"
    LAPS_SECONDS=4 run saving em-run --code-cache "$work/trained" --save "$work/profile"
}

# What a warm start gains, with the training run's code and from its profile alone.
start_warm() {
    local cold=$work/$name.long.em-run peak how
    peak=$(steady_ms "$cold")
    train
    for how in warm uncached; do
        LAPS_SECONDS=3 run $how $how
        record $how "$(warm_seconds "$run" "$peak")" "$(warm_seconds "$cold" "$peak")" \
            "$(seconds "$run")" "$(steady_ms "$run")" "$peak"
    done
}

# The chosen case again, from what one such run left in the code cache.
run_again() {
    train
    record again "$(median_seconds 7 again warm)"
}

# What each kind of profile is worth, beside the long run.
examine() {
    local setting kind
    for setting in use_edges use_values contexts; do
        kind=${setting#use_}
        run "no-$kind" em-run --set "llvm.$setting=off"
        record without "$kind" "$(steady_ms "$work/$name.long.em-run")" "$(steady_ms "$run")"
    done
}

# mislead CASE OTHER_CASE: starts one from the profile of another run of the same program.
mislead() {
    local each_length turn how
    choose "$2" medium
    run native native
    train
    for each_length in medium long; do
        choose "$1" $each_length
        for ((turn = 0; turn < 3; turn++)); do
            for how in em-run warm uncached; do
                run misled $how
                echo "$how $(seconds "$run")"
            done
        done >"$work/misled"
        for how in warm uncached; do
            record wrong "$length" $how "$(middle_of $how)" "$(middle_of em-run)"
        done
    done
}

middle_of() {
    sed -n "s/^$1 //p" "$work/misled" | middle
}

# Rounds done against time, for the longest run that each strategy made.
curves() {
    local label offset
    for label in native em-run warm "${strategies[@]}"; do
        run=$work/$name.long.$label
        [[ -f $run.laps ]] || run=$work/$name.medium.$label
        [[ -f $run.laps ]] || continue
        offset=$(with_opt "$label" 0)
        over_laps "$run" "for (i = 1; i <= n; i += 8)
            print at[i] + $offset, i == 1 ? 0 : $(steady_ms "$work/$name.long.native") / 1000 / pace(i - 8, i)" \
            >"$work/$name.$label.curve"
    done
}

if [[ ${1-} == --try ]]; then
    choose "${2-}" "${3-}"
    build
    for how in native em-run; do
        run "$how" "$how" "${@:4}"
        printf '%-7s %7.3f s in all, first round done at %.3f s, %.2f ms a round at the end\n' "$how" \
            "$(seconds "$run")" "$(over_laps "$run" 'print at[1]')" "$(steady_ms "$run")"
    done
    exit
fi

(($#)) || set -- "${tuned[@]}" "${held_out[@]}"
for each; do choose "$each" short; done
make -s packages-CORPUS >&2
rm -rf "$work"
for each; do
    for each_length in medium short long; do
        choose "$each" $each_length
        build
        echo "corpus: $name, $length" >&2
        optimise
        race
        [[ $length != short ]] || run_again
    done
    record steady "$(steady_ms "$work/$name.long.em-run")" "$(steady_ms "$work/$name.long.native")"
    start_warm
    [[ $name != duktape-mixed && $name != json ]] || examine
    curves
    case $name in
    duktape-mixed) mislead duktape-mixed duktape-simulate ;;
    duktape-simulate) mislead duktape-simulate duktape-mixed ;;
    esac
done
awk -v table="$work/seconds.md" -f bench/corpus/report.awk "$work/records"
cat "$work/seconds.md" >&2
gnuplot -e "folder = '$work'; names = '$*'" bench/corpus/warm-up.gnuplot
echo "corpus: the table is $work/seconds.md and the curves are $work/warm-up.png" >&2
