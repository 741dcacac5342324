#!/usr/bin/env bash
# Real programs under em-run: the summary must name each one's fault. These runs take no time samples
# and compile on the program's own thread, so counts alone decide. What needs time is checked on a
# fake clock by test_time.sh, and on these same programs by bench/faults.sh.
. tests/em-prof/faults/faults.sh
. tests/em-prof/setup.sh
need em-run "$CLANG"

by_counts=(--set repeatable=on --set llvm.watch=off)

# is_found PROGRAM KIND METHOD
is_found() {
    profile_fault "$1" broken "$1.emprof" "${by_counts[@]}"
    same "$(ask '[.time_ns, (.findings[0] | .kind, .method)]' summary "$1.emprof")" "[null,\"$2\",\"$3\"]"
}

# Optimised code relies on what these callees do, but holds no copy of them.
a_callee_that_stayed_a_call_is_not_called_inlined() {
    same "$(ask '.methods[].verdict' explain checksum filtered.emprof)" \
        '"It ended in tier 0, blocked: the tier.filter setting leaves it out."'
    same "$(ask '.methods[].verdict' explain pixel_at accessor.emprof)" '"It ended in tier 1, the last of its chain."'
    profile_fault accessor fixed fixed.emprof "${by_counts[@]}"
    ask '.methods[].verdict' explain pixel_at fixed.emprof >out
    has out 'It was inlined into brightness'
    same "$(ask '[.findings[] | select(.kind == "not_inlined")]' summary fixed.emprof)" '[]'
}

a_hot_spot_names_a_division_that_no_guard_helps() {
    profile_fault slots broken slots.emprof "${by_counts[@]}" --set threshold.entry=1e9,threshold.backedge=1e9,threshold.site=1e9
    ask '.findings[].what' summary slots.emprof >out
    has out 'The site #0 divisor at slots.c:8 (return hash % sizes[table];) in slot ran 1,000,000 times, with no usual value'
}

# totals_match PROFILE LOG
totals_match() {
    same "$(em-prof report --top 1 "$1" | sed -n 's/.*id="facts-data">\(.*\)<.script>/\1/p' |
        jq -r '"\(.compiles) \(.failures) \(.deopts)"')" \
        "$(awk '{seen[$2]++} END {print seen["compile"] + 0, seen["failed"] + 0, seen["invalidate"] + 0}' "$2")"
}

the_totals_are_those_of_the_log() {
    profile_fault dispatch fixed log.emprof "${by_counts[@]}" --log --stress 2>log
    totals_match log.emprof log
}

a_compile_during_the_last_save_is_in_neither() {
    "$CLANG" -O2 -Xclang -disable-llvm-passes -emit-llvm -c -o late.bc \
        -Dlong_name="$(printf 'f%0*d' "$(getconf PAGESIZE)" 0)" "$ROOT/tests/em-prof/faults/late.c"
    mkfifo pipe
    em-run --no-code-cache "${by_counts[@]}" --set llvm.foresight=off --log --save pipe late.bc pipe 2>log |
        { read -r _ && cat pipe >late.emprof; }
    totals_match late.emprof log
}

for fault in "${faults[@]}"; do
    read -ra words <<<"$fault"
    [[ ${words[0]} == chase ]] || check "the fault of ${words[0]}" is_found "${words[@]}" # only time shows that one
done
check 'a callee that stayed a call is not called inlined' a_callee_that_stayed_a_call_is_not_called_inlined
check 'a hot spot names a division that no guard helps' a_hot_spot_names_a_division_that_no_guard_helps
check "a report's totals are those of the log" the_totals_are_those_of_the_log
check 'a compile during the last save is in neither' a_compile_during_the_last_save_is_in_neither
finish
