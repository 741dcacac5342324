#!/usr/bin/env bash
# What em-prof makes of time, guards and contexts, on profiles from a fake clock: see sample.c.
. tests/em-prof/setup.sh

for scenario in faults held_up callers plan mixed asleep recursive library crowded; do
    sample $scenario $scenario.emprof || exit
done
for ms in 100 600 700 800 850 855 860 900 905 910 1000 3000 6000 9000; do
    sample timed $ms.emprof $ms || exit
done

time_comes_before_work() {
    same "$(ask '[.methods[] | [.name, .share, .time_ns]][:2]' methods 900.emprof)" \
        '[["chase",0.9,900000000],["fill",0.1,100000000]]'
    same "$(ask '.methods[0].name' methods --sort work 900.emprof)" '"fill"'
    same "$(ask '[.time_ns, .compile_ns, .tiers[].time_ns, .findings[0].method]' summary 900.emprof)" \
        '[1000000000,4000000,901000000,99000000,"chase"]'
    same "$(em-prof export --format json 900.emprof | jq -c '[.methods[].time_ns] | sort')" \
        '[0,100000000,900000000]'
    em-prof explain fill 900.emprof >out
    has out '1.00 ms in tier 0, 99.0 ms in tier 1'
}

a_profile_without_time_says_so() {
    same "$(ask '[.time_ns, .methods[0].name]' summary story.emprof)" '[null,"dispatch"]'
    em-prof summary story.emprof >out
    has out '60.0% of the counted work'
    has out 'This profile has no time'
    em-prof diff story.emprof later.emprof >out
    has out 'cannot say where'
    em-prof diff 900.emprof story.emprof | tr '\n' ' ' >out
    has out 'The new side has no time by method'
    has out 'chase took most: 900 ms a run.'
}

the_summary_opens_with_each_fault_and_its_remedy() {
    same "$(ask '[.findings[] | [.kind, .method, .share]]' summary faults.emprof)" \
        '[["blocked","refused",0.4],["setbacks","fickle",0.3],["megamorphic","draw",0.2],["unpromoted","overlooked",0.1]]'
    em-prof summary faults.emprof >out
    same "$(head -n 1 out)" '1. refused takes 40.0% of the time, and cannot leave tier 0: inline assembly.'
    has out 'Move what the compiler refuses'
    same "$(ask '[.waiting_ns > 899e6, (.findings[] | .kind, .method)]' summary held_up.emprof)" \
        '[true,"waiting","huge"]'
}

findings_are_in_order_of_what_matters() {
    same "$(ask '[.findings[] | [.kind, .share]]' summary mixed.emprof)" '[["blocked",0.4],["hot",0.6]]'
    same "$(ask '[.findings[].kind]' summary asleep.emprof)" '["outside","blocked","hot"]'
    em-prof summary asleep.emprof >out
    has out '2. refused takes 40.0% of the time in methods'
}

a_hot_spot_names_what_it_inlined_and_its_recursion() {
    ask '.findings[0] | .what, .advice' summary recursive.emprof >out
    has out 'It was called at least 2,000,000 times. Its time includes what it inlined, such as outer at app.c:13.'
    has out 'It calls itself'
}

counts_that_are_not_exact_are_marked() {
    drifting short.emprof 1
    em-prof summary short.emprof >out
    grep -E '^Entries +≈[0-9]' out
    grep -E '≈[0-9,]+ +≈[0-9,]+ .* f$' out
    has out '≈ is an estimate'
    LC_ALL=C em-prof diff short.emprof 900.emprof >out
    grep -E ' ~[0-9,]+ +gone +f$' out
    grep -E ' >=90,000,003 +new +fill$' out
    grep -E ' 3,000,003 +new +chase$' out
    same "$(ask '[.methods[:2][] | [.name, .counts]]' methods 900.emprof)" '[["chase","exact"],["fill","partial"]]'
    # A few calls cannot be told from samples, so nothing is made of their number.
    same "$(ask '.findings[] | select(.method == "fill") | .what' summary 100.emprof)" \
        '"fill takes 50.0% of the time. Its hottest loop at app.c:11 went round at least 30,000,000 times."'
}

slow_blocks_are_told_from_many_blocks() {
    sample slow slow.emprof
    same "$(ask '[.findings[] | .method, (.what | test("Each block takes about 100 ns"))]' summary slow.emprof)" \
        '["misses",true,"spins",false]'
}

very_slow_blocks_point_to_a_library_and_to_the_caller() {
    same "$(ask '[.findings[] | select(.method == "inner") | .kind]' summary library.emprof)" '["hot"]'
    ask '.findings[] | .what, .advice' summary library.emprof >out
    has out 'One caller is root, through outer at app.c:13.'
    has out 'of which inner took longest when it ran by itself. Each block takes about 1.00 us.'
    has out 'the time is in the library or system calls'
}

findings_claim_no_more_than_is_known() {
    ask '.findings[] | .what, .advice' summary crowded.emprof >out
    has out 'megamorphic: it sees more values than a profile keeps.'
    has out 'Part of that was spent waiting for a compile.'
    ask '.findings[].what' summary faults.emprof >out
    has out 'the commonest value has only 12.5%'
}

values_tell_of_guards_and_callers() {
    same "$(ask '[.sites[:3][] | [.method, .key]]' values callers.emprof)" '[["main",0],["apply",2],["apply",0]]'
    em-prof values callers.emprof >out
    has out 'A guard was installed, and missed 3 times.'
    has out 'monomorphic for each of the 2 calls that were profiled apart: add in apply@main:0, multiply in'
    has out 'Its method was inlined'
    has out '5 of 6 value sites' # the one that ran once is left out
    same "$(ask '.sites | length' values --top 0 callers.emprof)" 6
}

being_inlined_is_a_reason() {
    same "$(ask '.methods[].verdict' explain apply callers.emprof)" \
        '"It was inlined into main, and ran as part of that code. Its own code ended in tier 0."'
}

explain_shows_what_was_inlined_and_why_not_the_rest() {
    same "$(ask '[.methods[0].plan[] | [.depth, .callee, .decision == "inlined"]]' explain root plan.emprof)" \
        '[[1,"outer",true],[2,"inner",true],[1,"refused",false]]'
    em-prof explain root plan.emprof >out
    grep -E '^ *1,000 +inlined +10 +23    inner$' out
    grep -E '^ *900 +forbidden.* 14  refused$' out
    same "$(ask '[.findings[] | [.kind, .method, .share]]' summary plan.emprof)" '[["not_inlined","root",1]]'
}

a_drift_shows_in_values_and_explain() {
    drifting steady.emprof 1
    same "$(ask '.sites[0].notes' values steady.emprof)" '["A guard was installed, and never missed."]'
    same "$(ask '[.methods[0] | .counts, .history[].recompile]' explain f steady.emprof)" '["estimated",false]'
    drifting changed.emprof 2
    em-prof values changed.emprof >out
    has out 'A guard was installed, and missed'
    has out 'Its values changed: by the end 11 had'
    em-prof explain f changed.emprof | tr '\n' ' ' >out
    has out 'It was recompiled once because'
    has out ' recompiled 1 '
    drifting restless.emprof 4
    same "$(ask '.findings[0].kind' summary restless.emprof)" '"drift"'
}

diff_says_which_was_faster_and_where() {
    same "$(ask '[.verdict, (.times[] | .name, .verdict, .old_ns, .new_ns)]' diff 900.emprof 100.emprof)" \
        '["faster","chase","faster",900000000,100000000]'
    em-prof diff 100.emprof 900.emprof >out
    has out 'The new profile is 4.90 times as slow: 1.00 s a run against 205 ms.'
    em-prof diff mixed.emprof asleep.emprof | tr '\n' ' ' >out
    has out 'the difference lies outside them'
    em-prof diff 3000.emprof asleep.emprof | tr '\n' ' ' >out
    has out 'That is a real change, which waiting'
    same "$(ask '[.verdict, .times]' diff 900.emprof --weight 3 900.emprof)" '["noise",[]]'
}

diff_tells_a_change_from_noise() {
    same "$(ask '[.verdict, .times]' diff 900.emprof 850.emprof)" '["noise",[]]'
    # Steady runs show that so small a change is real, and unsteady ones that a larger one is not.
    same "$(ask '[.verdict, .times[].name]' diff {900,905,910}.emprof --versus {850,855,860}.emprof)" \
        '["faster","chase"]'
    same "$(ask .verdict diff 900.emprof 700.emprof)" '"faster"'
    same "$(ask '[.verdict, .times]' diff {800,900,1000}.emprof --versus {600,700,800}.emprof)" '["noise",[]]'
    same "$(ask .verdict diff {3000,6000,9000}.emprof --versus {900,905,910}.emprof)" '"faster"'
    refused 2 'two profiles' diff 900.emprof 100.emprof --versus
}

pprof_has_time() {
    need go
    em-prof export --format pprof -o profile.pb.gz 900.emprof
    HOME=$scratch go tool pprof -top profile.pb.gz >out
    has out 'Type: time'
    grep -E '^ +900ms 90.00% .* chase$' out
    em-prof export --format pprof -o profile.pb.gz plan.emprof
    HOME=$scratch go tool pprof -traces profile.pb.gz | tr '\n' ' ' >out
    has out '300ms inner (inline) outer (inline) root'
    has out '300ms root'
}

for name in time_comes_before_work a_profile_without_time_says_so \
    the_summary_opens_with_each_fault_and_its_remedy values_tell_of_guards_and_callers \
    being_inlined_is_a_reason diff_says_which_was_faster_and_where diff_tells_a_change_from_noise \
    explain_shows_what_was_inlined_and_why_not_the_rest a_drift_shows_in_values_and_explain \
    findings_are_in_order_of_what_matters a_hot_spot_names_what_it_inlined_and_its_recursion \
    counts_that_are_not_exact_are_marked slow_blocks_are_told_from_many_blocks pprof_has_time \
    very_slow_blocks_point_to_a_library_and_to_the_caller findings_claim_no_more_than_is_known; do
    check "${name//_/ }" $name
done
finish
