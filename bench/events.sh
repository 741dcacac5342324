#!/usr/bin/env bash
# What an event costs, beside the real Mono's profiler API and the real LTTng-UST. Each figure is the
# best of several runs, taken in turn with the peer's. `make bench-events` builds the programs.
set -euo pipefail
. bench/support/rows.sh

: "${BUILD:=build}"
programs=$BUILD/bench/events
scratch=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon" && wait "$daemon"; } || true; rm -rf "$scratch"' EXIT

least() {
    printf '%s\n' "$@" | sort -g | head -n 1
}

# row CASE OURS [PEER_NAME PEER]
row() {
    table_row Events "$1" ns "${@:2}" ${3:+"half of the peer" '2 * ours <= peer'}
}

beside_mono() {
    local inline=() called=() plain=() profiled=() output peer
    for _ in 1 2 3; do
        inline+=("$("$programs/ours" inline)")
        called+=("$("$programs/ours" called)")
        plain+=("$(mono "$programs/Calls.exe")")
        mapfile -t output < <(LD_LIBRARY_PATH=$programs mono --profile=count "$programs/Calls.exe")
        ((output[1] == 2 * 9 * 5000000))
        profiled+=("${output[0]}")
    done
    peer=("Mono $(mono --version=number | cut -d. -f1,2)"
        "$(awk -v with="$(least "${profiled[@]}")" -v without="$(least "${plain[@]}")" \
            'BEGIN {printf "%.2f", (with - without) / 2}')")
    row "enter or leave, raised inline" "$(least "${inline[@]}")" "${peer[@]}"
    row "enter or leave, through em_method_enter()" "$(least "${called[@]}")" "${peer[@]}"
}

# Runs in namespaces of its own. Otherwise the daemon would open a TCP port, and the traced program
# would also call on the system's daemon.
beside_lttng() {
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    export LTTNG_HOME=$scratch/lttng HOME=$scratch/lttng
    mkdir "$LTTNG_HOME"
    lttng-sessiond --no-kernel --quiet &
    daemon=$!
    local lttng=(lttng --no-sessiond --quiet)
    for _ in {1..100}; do
        "${lttng[@]}" list >/dev/null 2>&1 && break
        sleep 0.1
    done
    # Buffers that hold a whole run, so that it neither waits nor saves time by discarding.
    "${lttng[@]}" create bench --output="$scratch/lttng/trace"
    "${lttng[@]}" enable-channel --userspace --subbuf-size=4M --num-subbuf=16 roomy
    "${lttng[@]}" enable-event --userspace --channel=roomy embench:allocation
    "${lttng[@]}" start
    for threads in 1 2; do
        local ours=() theirs=()
        for _ in 1 2 3; do
            ours+=("$("$programs/ours" trace "$scratch/ours" "$threads")")
            rm -r "$scratch/ours"
            theirs+=("$("$programs/lttng" "$threads")")
        done
        row "trace event of four words, to disk, $threads at once" "$(least "${ours[@]}")" \
            "LTTng-UST $(lttng --version | grep -oE '[0-9]+\.[0-9]+' | head -n 1)" \
            "$(least "${theirs[@]}")"
    done
    "${lttng[@]}" destroy
}

if [[ ${1-} == --isolated ]]; then
    beside_lttng
    exit
fi

# alone CASE ARGUMENT...
alone() {
    local ns
    ns=$("$programs/ours" "${@:2}")
    row "$1" "$ns"
}

alone "enter or leave, off" off
for methods in 100 100000; do
    alone "enter or leave, to the calls module, $methods methods" module calls:out=/dev/null "$methods"
    alone "enter or leave, to a trace, $methods methods" module \
        "trace:dir=$scratch/calls,keywords=calls" "$methods"
done
alone "a sample, from its signal to its folded stack" sample
if [[ -e $programs/Calls.exe ]]; then
    beside_mono
else
    echo "skipped: Mono is not installed" >&2
fi
isolate=(unshare --mount --net)
((EUID == 0)) || isolate+=(--map-root-user)
if [[ -e $programs/lttng ]] && "${isolate[@]}" true; then
    BUILD=$BUILD "${isolate[@]}" bash "$0" --isolated
else
    echo "skipped: LTTng is not installed, or cannot be given namespaces" >&2
fi
