#!/usr/bin/env bash
# Each export, as that format's own reader sees it.
. tests/em-prof/setup.sh

# profdata SCENARIO [text]: converts to LLVM's indexed form, with no warning, and shows either form.
profdata() {
    need llvm-profdata-19
    em-prof export --format proftext -o text "$1.emprof"
    llvm-profdata-19 merge -o indexed text 2>err
    same "$(<err)" ''
    # The indexed form names only the targets that have records of their own.
    llvm-profdata-19 show --all-functions --counts --ic-targets --memop-sizes --show-vtables "${2:-indexed}" |
        tr '\t' ' ' >out
}

proftext_has_counts_and_values() {
    profdata story text
    grep -A4 '^  dispatch:' out >dispatch
    has dispatch 'Function count: 10'
    has out 'Block counts: [10, 10, 990, 900, 900, 90, 90]'
    has out '[ 0, op_add, 600 ] (75.00%)'
    has out '[ 1, trace, 300 ] (100.00%)'
    has out '[ 0, Token, 400 ]'
    has out 'Total functions: 6'
}

proftext_keeps_hostile_names_apart() {
    profdata hostile
    harmless text
    same "$(sed -n 's/.*Function count: //p' out | sort -n | xargs)" "1 $(seq -s ' ' 100 121)"
    same "$(grep -c ' 10 \] (100.00%)' out)" 22
    has out '[ 0, target:7, 10 ]'
    has out 'end_of_record;twin:'
}

proftext_saturates_below_llvms_marks() {
    profdata huge
    has out 'Function count: 18446744073709551613'
    has out 'Function count: 9223372036854775809'
    has out '9000000000000, 1000000000000'
}

# pprof SCENARIO FLAG...
pprof() {
    need go
    em-prof export --format pprof -o profile.pb.gz "$1.emprof"
    HOME=$scratch go tool pprof -nodefraction=0 "${@:2}" profile.pb.gz >out 2>err
    same "$(<err)" ''
}

pprof_has_work_entries_and_calls() {
    pprof story -top
    has out '100% of 5000 total'
    grep -E '^ +3000 60.00% .* dispatch$' out
    pprof story -top -lines
    grep -E '^ +900 .* dispatch app.c:14$' out
    pprof story -top -sample_index=entries
    grep -E '^ +100 .* parse$' out
    pprof story -traces -sample_index=calls
    tr '\n' ' ' <out >traces
    has traces '600 op_add dispatch'
}

pprof_keeps_hostile_names() {
    pprof hostile -top -sample_index=entries
    harmless out
    has out '100% of 2432 total'
    has out 'map<int, int>::operator[]'
}

pprof_scales_what_would_overflow() {
    pprof huge -top -sample_index=entries
    has out 'entries: divided by 2^3 to fit'
    grep -E ' 66.67% .* full$' out
    grep -E ' 33.33% .* half$' out
    grep -E '^ +1 .* once$' out
}

# tracefile SCENARIO
tracefile() {
    need lcov genhtml
    em-prof export --format lcov -o info "$1.emprof"
    lcov --rc lcov_branch_coverage=1 --summary info >out 2>&1
    # lcov 2 remarks on the option's old name, and on any function that has no end line.
    sed -i -E '/deprecated|unsupported/d; /warning messages?:/d' out
    fails grep -i warning out
    awk -f "$ROOT/tests/support/lcov2.awk" info
}

lcov_has_one_tidy_path_and_consistent_counts() {
    tracefile untidy
    same "$(grep ^SF: info)" SF:/src/app.c
    same "$(grep ^FN: info | xargs)" 'FN:10,outer FN:15,15,closure FN:60,stay.cold.'
    has info DA:50,90
    has info BRDA:16,6,0,2
}

# The model of lcov 2 would be no check if it passed everything.
what_lcov_2_refuses_is_noticed() {
    local records
    for records in 'SF:/a/./b.c DA:1,1' 'SF:a BRDA:1,0,0,- DA:1,1' 'SF:a BRDA:1,0,0,1 DA:1,0' \
        'SF:a FN:1,f FNDA:0,f DA:1,0 DA:2,1' 'SF:a FN:1,f FNDA:1,f DA:1,0' 'SF:a BRDA:2,0,0,- DA:1,1'; do
        tr ' ' '\n' <<<"$records end_of_record" >bad
        fails awk -f "$ROOT/tests/support/lcov2.awk" bad
    done
}

lcov_counts_lines_functions_and_branches() {
    tracefile story
    has out '(20 of 30 lines)'
    has out '(4 of 5 functions)'
    has out '(12 of 20 branches)'
    seq -f 'line %g' 60 >app.c
    genhtml -q -o pages info
    grep -rqE '900 : line 14<' pages
}

lcov_keeps_hostile_names() {
    tracefile hostile
    harmless info
    has out '(23 of 23 functions)'
    same "$(grep -cx end_of_record info)" 2
    has info 'FNDA:108,map<int\x2c int>'
}

lcov_saturates_a_shared_line() {
    tracefile huge
    has info 'DA:10,18446744073709551615'
    has info 'DA:30,1'
}

lcov_needs_lines() {
    refused 1 'needs source lines' export --format lcov --name cold -o none story.emprof
    [[ ! -e none ]]
}

json_has_everything() {
    em-prof export --format json -o all story.emprof
    same "$(jq -c '.methods[] | select(.name == "dispatch") |
        [.tier, .blocks.count, .edges.to, .sites[0].values[1], .history[0].compile_ns]' all)" \
        '[1,[10,1000,10,990,900,90],[1,2,3,4,1,5,1],{"value":"op_mul","count":200,"low":200,"high":200},2000000]'
    same "$(jq -c '.accesses[0]' all)" '{"kind":"global","name":"zebra","reads":2,"writes":0,"order":0}'
    same "$(em-prof export --format json --top 2 story.emprof | jq -c '[.methods[].name]')" \
        '["dispatch","parse"]'
}

json_keeps_hostile_names_and_huge_counts() {
    em-prof export --format json hostile.emprof | jq -r '.. | strings' >out
    harmless out
    has out "</script><script>document.title='pwned'</script>"
    em-prof export --format json -o out huge.emprof
    has out '"entries":18446744073709551615,'
    same "$(jq '.methods | length' out)" 4
}

an_empty_profile_exports() {
    profdata empty
    has out 'Total functions: 0'
    same "$(em-prof export --format json empty.emprof | jq -c .methods)" '[]'
    pprof empty -raw
}

for name in proftext_has_counts_and_values proftext_keeps_hostile_names_apart \
    proftext_saturates_below_llvms_marks pprof_has_work_entries_and_calls pprof_keeps_hostile_names \
    pprof_scales_what_would_overflow lcov_counts_lines_functions_and_branches lcov_keeps_hostile_names \
    lcov_has_one_tidy_path_and_consistent_counts what_lcov_2_refuses_is_noticed \
    lcov_saturates_a_shared_line lcov_needs_lines json_has_everything \
    json_keeps_hostile_names_and_huge_counts an_empty_profile_exports; do
    check "${name//_/ }" $name
done
finish
