#!/usr/bin/env bash
# The example VM gives the same results in every tier, and takes the steps that it is there to show.
. tests/support/script.sh

programs=examples/vm/programs
read -ra emulator <<<"${EMULATOR:-}"
vm() { timeout 120 "${emulator[@]}" "$BUILD/bin/example-vm" "$@"; }

# Sanitizers and emulation are slow.
random_programs=60
[[ ! ${SAN:-}${EMULATOR:-} ]] || random_programs=6

# prints WANTED PROGRAM [SEED]
prints() {
    local eager=threshold.entry=20,threshold.site=20 stress=stress=on,stress.seed=${3:-1} settings
    for settings in workers=1 sync=on,{tier.max=1,$eager,$stress} workers=2,$stress; do
        echo "with $settings"
        vm --set "$settings" "$2" >"$scratch/got"
        diff <(echo "$1") "$scratch/got"
    done
}

example_prints() {
    local wanted
    wanted=$(printf '%s\n' "${@:2}")
    same "$(vm --set tier.max=0 "$programs/$1.vm")" "$wanted"
    prints "$wanted" "$programs/$1.vm"
}

random_program_agrees_with_the_interpreter() {
    awk -v seed="$1" -f tests/examples/random_program.awk >"$scratch/random.vm"
    vm --set tier.max=0 "$scratch/random.vm" >"$scratch/wanted"
    same "$(wc -l <"$scratch/wanted")" 1500
    prints "$(<"$scratch/wanted")" "$scratch/random.vm" "$1"
}

# The steps are the same in every run, whatever the default thresholds are.
steady=sync=on,threshold.entry=1000,threshold.backedge=10000,threshold.site=10000
log_of() { vm --set "$steady" --log "$@" 2>&1; }

calls_climb_the_tiers() {
    same "$(log_of "$programs/fib.vm")" $'compile fib: baseline\ncompile fib: speculating\n832040'
}

one_long_call_climbs_at_its_loop() {
    same "$(log_of "$programs/loop.vm" | grep main)" \
        $'compile main: baseline, at a loop\ncompile main: speculating, at a loop'
}

a_guard_in_inlined_code_finishes_each_frame() {
    cat >"$scratch/inlined.vm" <<<'
        (def inner (x) (+ x 1))
        (def middle (x) (* 2 (inner x)))
        (def outer (x) (+ 100 (middle x)))
        (def main () (let (i 0) (while (< i 5000) (outer i) (set i (+ i 1)))) (print (outer 0.25)))'
    same "$(log_of "$scratch/inlined.vm" | grep -e outer: -e '^[0-9]' | tail -n 2)" \
        $'compile outer: speculating\n102.5'
}

a_bet_that_seldom_loses_is_kept() {
    cat >"$scratch/losing.vm" <<<'
        (def f (x) (+ x 1))
        (def main ()
          (let (i 1) (while (< i 1000000) (f (if (% i 50000) 1 0.5)) (set i (+ i 1)))))'
    log_of --set tier.filter=+name=f --report "$scratch/losing.vm" >"$scratch/log"
    fails grep '^deoptimise f' "$scratch/log"
    grep '^f: tier 2' "$scratch/log"
}

# comes_to_log TIMES START ARGUMENT...: runs an endless program until so many lines have begun so.
comes_to_log() {
    coproc running { exec timeout 120 "${emulator[@]}" "$BUILD/bin/example-vm" --log --set "$steady" "${@:3}" 2>&1; }
    # shellcheck disable=SC2154 # coproc sets it
    local process=$running_PID seen=0 line
    while ((seen < $1)) && read -r line <&"${running[0]}"; do
        [[ $line != "$2"* ]] || seen=$((seen + 1))
    done
    kill "$process"
    same "$seen" "$1"
}

# The loop never ends, so only a frame that leaves its code can gain from the new one.
a_running_loop_follows_a_change() {
    cat >"$scratch/changing.vm" <<<'
        (def up (x) (+ x 1))
        (def down (x) (- x 1))
        (def main ()
          (let (i 0 f up) (while 1 (if (= i 100000) (set f down)) (f i) (set i (+ i 1)))))'
    comes_to_log 2 'compile main: speculating, at a loop' --set tier.filter=+name=main "$scratch/changing.vm"
}

# Only code that has bet on integers can be deoptimised by a real.
a_sampled_profile_is_bet_on() {
    local program='(def f (x) (+ x 1))
        (def main () (let (i 0) (while (< i 100000) (f ARGUMENT) (set i (+ i STEP)))))'
    sed 's/ARGUMENT/1/; s/STEP/1/' <<<"$program" >"$scratch/integers.vm"
    sed 's/ARGUMENT/0.5/; s/STEP/0/' <<<"$program" >"$scratch/reals.vm"
    local only=(--set 'watch.budget=0,tier.filter=+name=f')
    log_of "${only[@]}" --save "$scratch/sampled" "$scratch/integers.vm"
    comes_to_log 1 'deoptimise f' "${only[@]}" --load "$scratch/sampled" "$scratch/reals.vm"
}

every_tier_logs_accesses() {
    for tier in 0 1 2; do
        same "$(vm --set "sync=on,tier.max=$tier" --accesses "$programs/lists.vm" | tail -n 1)" \
            "pair made by range: 402000 reads, 200000 writes"
    done
}

allocations_are_traced() {
    need babeltrace2
    vm --module "trace:dir=$scratch/trace,keywords=allocations" "$programs/lists.vm"
    same "$(babeltrace2 "$scratch/trace" | grep -c ' em:allocation: ')" 1000
}

a_saved_profile_starts_warm() {
    vm --set sync=on --save "$scratch/profile" "$programs/phases.vm" >"$scratch/cold"
    local never=threshold.entry=1e9,threshold.backedge=1e9,threshold.site=1e9
    log_of --set "$never" --load "$scratch/profile" "$programs/phases.vm" >"$scratch/warm"
    grep -x 'compile total: speculating' "$scratch/warm"
    grep -v -e ^compile -e ^deoptimise "$scratch/warm" | diff - "$scratch/cold"
}

targets_are_named_with_no_callback() {
    log_of --report "$programs/loop.vm" | grep '100.0%.* square '
}

repeated() { seq "$1" | sed "c $2"; }

# Inlining all 1,200 calls here would overflow the buffer for code.
inlining_keeps_to_its_budget() {
    cat >"$scratch/large.vm" <<<"
        (def leaf (x) $(repeated 8 '(* (% x 7) x)'))
        (def branch (x) $(repeated 8 '(leaf x)'))
        (def main () (let (i 0) (while (< i 500) $(repeated 150 '(branch i)') (set i (+ i 1)))
          (print i)))"
    log_of --set threshold.site=20 "$scratch/large.vm" >"$scratch/log"
    same "$(grep -e ' main' -e '^[0-9]' "$scratch/log")" \
        $'compile main: baseline, at a loop\ncompile main: speculating, at a loop\n500'
}

# refuses SOURCE MESSAGE
refuses() {
    echo "$1" >"$scratch/bad.vm"
    ASAN_OPTIONS=detect_leaks=0 fails vm "$scratch/bad.vm" 2>"$scratch/error"
    grep -F "$2" "$scratch/error"
}

any_line_ends_are_read() {
    printf '\xef\xbb\xbf; one\r\n(def main () ; two\r  (print 1))' >"$scratch/ends.vm"
    same "$(vm "$scratch/ends.vm")" 1
}

check fib example_prints fib 832040
check loop example_prints loop 2666664666667000000 # (n - 1) n (2n - 1) / 6
check phases example_prints phases 74850000 -37425000 269700000000 37425000
check lists example_prints lists "$(awk 'BEGIN {
    for (i = 1; i <= 1000; i++) {
        for (n = i; round++ < 100;) n = (n % 2 ? 3 * n + 1 : n - 1) % 1009
        sum += n; round = 0
    }
    print sum}')"
for ((seed = 1; seed <= random_programs; seed++)); do
    check "random program $seed" random_program_agrees_with_the_interpreter $seed
done
for each in calls_climb_the_tiers one_long_call_climbs_at_its_loop \
    a_guard_in_inlined_code_finishes_each_frame a_bet_that_seldom_loses_is_kept \
    a_running_loop_follows_a_change a_sampled_profile_is_bet_on \
    inlining_keeps_to_its_budget every_tier_logs_accesses allocations_are_traced \
    a_saved_profile_starts_warm targets_are_named_with_no_callback any_line_ends_are_read; do
    check "${each//_/ }" "$each"
done
check "a missing bracket" refuses $'(def main ()\n(+ 1 2 3))' "bad.vm:2: a closing bracket is missing"
check "an early end" refuses '(def main () (print' "at the end"
check "an unknown name" refuses '(def main () (f 1))' "f is not defined"
check "a wrong type" refuses '(def main () (+ 1 main))' "main: arithmetic needs numbers"
check "a wrong call" refuses '(def main () (main 1))' "main takes 0 arguments, not 1"
check "endless recursion" refuses '(def main () (main))' "the stack is full"
finish
