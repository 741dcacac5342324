#!/usr/bin/env bash
# What em-run does with its profiles, and whether they are right.
. tests/support/script.sh
. tests/em-run/common.sh

bitcode promotion && bitcode long_loop && bitcode counted -g || exit

a_hot_target_is_inlined_and_so_is_the_one_that_takes_over() {
    same "$(tiered --log promotion.bc 2>log)" "add/0 apply/1 flip/0 apply/1 right"
    has log '^em: compile apply tier=1 .*: .* went from [0-9]+% to [0-9]+%$'
}

without_the_value_profile_it_is_not() {
    same "$(tiered --set llvm.use_values=off promotion.bc briefly)" "add/0 add/1 flip/0 flip/1 right"
}

a_loop_that_is_entered_once_moves_up() {
    same "$(tiered --set watch.budget=0 --log long_loop.bc 2>log)" "main/0 main/1 79999800000"
    has log '^em: compile main tier=1 osr'
    same "$(tiered --set llvm.osr=off long_loop.bc)" "main/0 main/0 79999800000"
}

an_endless_loop_bursts_and_moves_into_each_new_version() {
    bitcode endless
    same "$(tiered --log endless.bc 2>log)" "freed 2, right, level"
    has log '^em: compile main tier=1 osr.* went from '
}

# The program waits for a second recompile that never comes, so it has to be ended.
an_endless_loop_keeps_its_code_at_the_limit_of_recompiles() {
    bitcode endless
    mkfifo lines
    em-run --module "$settle" -l "$settle" --set llvm.recompile_limit=1 --log endless.bc 2>lines &
    exec 3<lines
    sed '/^em: failed main/q' <&3 >log
    kill $!
    has log '^em: compile main tier=1 osr.* went from '
    has log '^em: failed main tier=1 osr.* has reached llvm.recompile_limit$'
}

# Tier 0 sees a twentieth of the calls at most. The margins allow for a busy machine.
a_default_run_estimates_its_whole_counts_and_knows_its_time() {
    need em-prof jq
    bitcode lasting
    tiered --no-code-cache --save whole.emp lasting.bc
    em-prof export --format json whole.emp | jq -e '.methods | INDEX(.name) |
        (.often.entries / 4e7 - 1 | fabs) < 0.3 and (.seldom.entries / 4e4 - 1 | fabs) < 0.4 and
        .often.time_ns > 0 and .seldom.time_ns > 0'
}

a_poll_counts_the_long_inner_loops_that_have_none() {
    need em-prof jq
    bitcode rows
    tiered --no-code-cache --set watch.budget=0 --save rows.emp rows.bc
    em-prof export --format json rows.emp | jq -e '.methods | INDEX(.name) |
        (.main.backedges / 1e9 - 1 | fabs) < 0.2'
}

cold_code_that_gets_hot_is_taken_back_in() {
    bitcode phases
    same "$(tiered --log phases.bc 2>log)" "step/1 region step/1"
    has log '^em: compile step tier=1 .*: edge [0-9]+ went from [0-9]+% to [0-9]+%$'
}

a_trivial_function_is_part_of_its_caller() {
    bitcode layers
    same "$(tiered --log layers.bc 2>log)" "outer/0 outer/1 -6250250000"
    fails has log '^em: compile trivial'
}

a_shared_helper_is_profiled_and_compiled_apart_for_each_call() {
    bitcode shared_helper
    same "$(tiered --dump-values dump shared_helper.bc)" "repeat@both:1/1 repeat@both:2/1"
    grep -A4 'repeat@both:2' dump >second
    has second '100.0%.* second'
    same "$(tiered --set llvm.contexts=off shared_helper.bc)" "repeat/1 repeat/1"
    same "$(tiered --set context.budget=0 shared_helper.bc)" "repeat/1 repeat/1"
}

recursion_through_a_helper_becomes_a_loop() {
    bitcode mutual
    same "$(tiered mutual.bc)" 80000000200000000
}

no_tier_up_stays_in_tier_0() {
    same "$(tiered --no-tier-up --stress --log long_loop.bc 2>log)" "main/0 main/0 79999800000"
    fails has log 'tier=[^0]'
}

# entry_counts: "NAME COUNT" for each function that ran, from proftext.
entry_counts() {
    awk 'BEGIN {RS = ""} {
        gsub(/(^|\n)[#:][^\n]*/, "")
        sub(/.*[:;]/, "", $1)
        if ($4) print $1, $4
    }' | sort
}

entry_counts_equal_those_of_clang() {
    need em-prof llvm-profdata-19
    unsanitized "the sanitizer's qsort makes comparisons of its own"
    "$CLANG" -fprofile-instr-generate=clang.raw -fprofile-update=atomic "$programs/counted.c" -o counted
    same "$(em-run --no-tier-up --save ours.emp counted.bc)" "$(./counted)"
    llvm-profdata-19 merge --text clang.raw -o - | entry_counts >theirs
    em-prof export --format proftext -o ours.txt ours.emp
    has theirs '^classify 120000$'
    entry_counts <ours.txt | diff - theirs
}

values_are_dumped_by_name_and_line() {
    bitcode promotion -g
    tiered --no-tier-up --dump-values values promotion.bc briefly
    grep -A 2 -E '^apply site 0 \(call at promotion.c:34\): 300006 events$' values >site
    has site '^ +6[0-9.]+% .* flip'
    has site '^ +3[0-9.]+% .* add'
}

a_saved_profile_starts_the_next_run_warm() {
    local wanted
    wanted=$(tiered --save hot.emp counted.bc)
    # With these thresholds, nothing is promoted for what this run does.
    local never=(--set 'threshold.entry=1e9, threshold.backedge=1e9, threshold.site=1e9')
    same "$(tiered --log "${never[@]}" counted.bc 2>log)" "$wanted"
    fails has log tier=1
    same "$(tiered --log "${never[@]}" --no-code-cache --load hot.emp --save hot.emp counted.bc \
        2>log)" "$wanted"
    has log '^em: compile (classify|work) tier=1'
}

a_profile_of_another_program_does_no_harm() {
    tiered --save other.emp counted.bc
    same "$(tiered --set watch.budget=0 --load other.emp long_loop.bc)" "main/0 main/1 79999800000"
}

run a_hot_target_is_inlined_and_so_is_the_one_that_takes_over
run without_the_value_profile_it_is_not
run a_loop_that_is_entered_once_moves_up
run an_endless_loop_bursts_and_moves_into_each_new_version
run an_endless_loop_keeps_its_code_at_the_limit_of_recompiles
run a_default_run_estimates_its_whole_counts_and_knows_its_time
run a_poll_counts_the_long_inner_loops_that_have_none
run cold_code_that_gets_hot_is_taken_back_in
run a_trivial_function_is_part_of_its_caller
run a_shared_helper_is_profiled_and_compiled_apart_for_each_call
run recursion_through_a_helper_becomes_a_loop
run no_tier_up_stays_in_tier_0
run entry_counts_equal_those_of_clang
run values_are_dumped_by_name_and_line
run a_saved_profile_starts_the_next_run_warm
run a_profile_of_another_program_does_no_harm
finish
