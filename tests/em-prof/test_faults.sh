#!/usr/bin/env bash
# Real programs under em-run: the summary must name each one's fault, and diff must see it go. Both
# go by samples of CPU time, by margins that no load on the machine comes near.
. tests/em-prof/faults/faults.sh
. tests/em-prof/setup.sh
need em-run "$CLANG"

# is_found_and_seen_to_go PROGRAM KIND METHOD
is_found_and_seen_to_go() {
    profile_fault "$1" broken old.emprof
    profile_fault "$1" fixed new.emprof
    # A busy machine adds findings of its own.
    same "$(ask 'first(.findings[] | select(.kind != "outside" and .kind != "waiting")) | [.kind, .method]' \
        summary old.emprof)" "[\"$2\",\"$3\"]"
    same "$(ask ".times[] | select(.name == \"$3\") | .verdict" diff old.emprof new.emprof)" '"faster"'
}

the_totals_are_those_of_the_log() {
    em-run --no-code-cache --log --stress --save log.emprof dispatch-fixed.bc 2>log >/dev/null
    same "$(em-prof report --top 1 log.emprof | sed -n 's/.*id="facts-data">\(.*\)<.script>/\1/p' |
        jq -r '"\(.compiles) \(.failures) \(.deopts)"')" \
        "$(awk '{seen[$2]++} END {print seen["compile"] + 0, seen["failed"] + 0, seen["invalidate"] + 0}' log)"
}

for fault in "${faults[@]}"; do
    read -ra words <<<"$fault"
    check "the fault of ${words[0]}" is_found_and_seen_to_go "${words[@]}"
done
check "a report's totals are those of the log" the_totals_are_those_of_the_log
finish
