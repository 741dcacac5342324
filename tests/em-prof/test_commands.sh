#!/usr/bin/env bash
# Each command's answer on profiles whose contents are known: see sample.c.
. tests/em-prof/setup.sh

summary_adds_up() {
    same "$(ask '[.method_count, .ran, .promoted, .entries, .work]' summary story.emprof)" \
        '[6,5,1,240,5000]'
    same "$(ask '[.monomorphic, .polymorphic, .megamorphic]' summary story.emprof)" '[3,1,1]'
    same "$(ask '.tiers[1] | [.compiles, .failures, .deopts, .busy_ns]' summary story.emprof)" \
        '[2,2,1,8000000]'
    sample lazy lazy.emprof 1
    same "$(ask '.tiers[1] | [.compiles, .busy_ns]' summary story.emprof lazy.emprof)" '[3,8000000]' # overlap
    same "$(ask '[.setbacks[].name]' summary story.emprof)" '["unstable","parse_asm"]'
    em-prof summary story.emprof >out
    has out '6, of which 5 ran and 1 ended above the first tier'
    has out '* op_add'
}

methods_are_ranked() {
    same "$(ask '[.methods[] | [.name, .work, .share]][:3]' methods story.emprof)" \
        '[["dispatch",3000,0.6],["parse",1500,0.3],["unstable",300,0.06]]'
    same "$(ask '[.total, .methods[].name]' methods --sort Entries --top 1 story.emprof)" '[6,"parse"]'
    same "$(ask '.methods[0].name' methods --sort deopts story.emprof)" '"unstable"'
}

top_is_a_prefix_of_all() {
    sample many many.emprof 300 1
    local command top
    for command in methods values edges; do
        em-prof "$command" --json --top 0 many.emprof >all
        same "$(jq '(.methods // .sites // .edges | length) == .total' all)" true
        for top in 1 2 37; do
            same "$(ask '.methods // .sites // .edges' "$command" --top "$top" many.emprof)" \
                "$(jq -c "(.methods // .sites // .edges)[:$top]" all)"
        done
    done
    same "$(jq '[.edges[].count] | . == (sort | reverse)' all)" true
}

# It is made in parts, on several threads.
a_long_table_is_whole_in_order_and_aligned() {
    sample many many.emprof 6000 1
    em-prof values --top 0 many.emprof >out
    same "$(awk '/morphic/ {print $4, $5}' out)" \
        "$(em-prof values --top 0 --json many.emprof | jq -r '.sites[] | "\(.method) #\(.key)"')"
    same "$(sed 's/≥/>/' out | awk '/CLASS/ {at = index($0, "SITE")} /morphic/ && index($0, "#") != at')" ''
    same "$(grep -c morphic out)" 24000
}

names_filter() {
    same "$(ask '[.methods[].name]' methods --name PARSE story.emprof)" '["parse","parse_asm"]'
    same "$(ask '[.methods[].name]' methods --name 'un*e' story.emprof)" '["unstable"]'
    same "$(ask '.methods[0].share' methods --name parse story.emprof)" 0.3
    same "$(ask .total methods --name 'operator[]' hostile.emprof)" 1
    same "$(ask .total methods --name twin --module lines hostile.emprof)" 1
    refused 1 "matches the name 'nothing'" methods --name nothing story.emprof
}

tables_are_aligned() {
    em-prof methods --top 2 story.emprof >out
    has out '60.0% ██████ ≥3,000'
    has out '2 of 6 methods'
    LC_ALL=C em-prof methods story.emprof >out
    has out '60.0% ###### >=3,000'
    # Where the last column starts, in screen columns, is the same for wide characters too.
    em-prof values --top 0 hostile.emprof | grep morphic | sed 's/ 100.0%.*//' >out
    same "$(while IFS= read -r line; do wc -L <<<"$line"; done <out | sort -u | wc -l)" 1
}

sites_are_classed_and_ranked_by_gain() {
    same "$(ask '[.sites[] | [.method, .key, .class, .guards, .gain]]' values story.emprof)" \
        "$(jq -c . <<<'[["dispatch", 0, "polymorphic", 2, 750], ["parse", 3, "monomorphic", 1, 400],
            ["dispatch", 1, "monomorphic", 1, 300], ["parse", 2, "monomorphic", 1, 40],
            ["dispatch", 2, "megamorphic", 0, 0]]')"
    em-prof values story.emprof >out
    has out '750 ≥800 polymorphic dispatch #0 call 75.0% ███████▌ * op_add'
    has out '* -1'
    has out '(others)'
}

a_site_with_no_named_value_is_not_megamorphic() {
    sample nameless nameless.emprof
    same "$(ask '[.unknown, .megamorphic, .sites[].class]' summary nameless.emprof)" '[1,0,"unknown"]'
    em-prof summary nameless.emprof >out
    has out 'No value is known at 1 of the sites'
}

edges_give_branch_shares() {
    same "$(ask '.edges[] | select(.key == 3) | [.count, .from, .to, .from_line, (.taken * 1000 | floor)]' \
        edges --name dispatch story.emprof)" '[900,3,4,13,909]'
    sample lazy lazy.emprof 1
    same "$(ask '[.edges[] | .method + " " + .file] | unique' edges lazy.emprof)" '["late late.c","other other.c"]'
    same "$(ask '.edges[0] | [.key, .count, .taken, .how]' edges --name cold story.emprof)" \
        '[1,20,null,"counted"]'
}

explain_tells_the_story() {
    em-prof explain unstable story.emprof | tr '\n' ' ' >out
    has out 'It ended in tier 0, waiting longer after a setback. It was next due at'
    has out 'Compiling it failed once: out of registers.'
    has out 'It was deoptimised once at site 7: not a small integer.'
    same "$(ask '[.methods[0].history[].event]' explain unstable story.emprof)" \
        '["failed","compiled","deoptimised"]'
    same "$(ask '.methods[].verdict' explain --name disp story.emprof)" \
        '"It ended in tier 1, the last of its chain."'
    ask '.methods[].verdict' explain parse story.emprof >out
    has out 'did not find it worth the next, with 100 entries and 400 backedges. It was next due at'
    ask '.methods[].verdict' explain parse_asm story.emprof >out
    has out 'blocked'
    has out 'inline assembly'
    sample restless restless.emprof
    em-prof explain restless restless.emprof >out
    has out 'a guard for a cold path or in inlined code missed 5%'
    refused 1 "'pars' matches 2 methods" explain pars story.emprof
    same "$(ask '.methods | length' explain twin hostile.emprof)" 2
    same "$(ask '.methods[0].entries' explain 'bad\xff\xc0utf\xed\xa0\x80' hostile.emprof)" 106
}

verdicts_are_true() {
    sample verdicts verdicts.emprof
    same "$(ask '.methods[].verdict' explain spins verdicts.emprof)" \
        '"It ended in tier 0: it was called only once. Its hot loop at app.c:11 had code of its own in tier 1."'
    em-prof explain ahead verdicts.emprof >out
    has out 'no probe saw it run'
    fails grep -w hot out
    same "$(ask '[.waiting, .queued]' summary verdicts.emprof)" '[0,[]]'
    ask '.methods[].verdict' explain getter verdicts.emprof >out
    has out 'It was inlined wherever it was called'
    ask '.methods[].verdict' explain setter verdicts.emprof >out
    has out 'Of its calls, 75.0% were inlined even in the first tier. Its own code ended in tier 0'
    has out 'with 25 entries'
}

names_are_demangled_and_shortened() {
    need /usr/include/libiberty/demangle.h
    sample mangled mangled.emprof
    em-prof methods mangled.emprof >out
    has out ' geo::area(int)'
    has out ' core::fmt::write'
    has out ' mycrate::parse::token'
    has out ' std::vector<...>::push_back'
    has out ' _Znot_mangled'
    (($(wc -L <out) < 140))
    em-prof values mangled.emprof >out
    has out '* geo::area(int)'
    same "$(ask '[.methods[].name]' methods --name 'GEO::a' mangled.emprof)" '["_ZN3geo4areaEi","_ZN3geo4areaEd"]'
    same "$(ask .total methods --name '*::parse::*' mangled.emprof)" 1
    same "$(ask '[.methods[].demangled]' explain 'geo::area(double)' mangled.emprof)" '["geo::area(double)"]'
    same "$(ask '[.methods[].entries]' explain 'std::vector<...>::push_back' mangled.emprof)" '[96]'
    refused 1 'geo::area(int); geo::area(double)' explain geo::area mangled.emprof
}

loops_and_sites_quote_their_source() {
    mkdir -p quoted/src quoted/.private && cd quoted
    sample mangled mangled.emprof
    em-prof explain _ZN3geo4areaEi mangled.emprof >out
    has out '5 4 shapes.cpp:2'
    printf 'int area(int n) {\n\twhile (n--)\r\n    each(\033n);\n' >src/shapes.cpp
    em-prof explain _ZN3geo4areaEi mangled.emprof >out
    harmless out
    has out '5 4 shapes.cpp:2 while (n--)'
    has out ' each(\x1bn);'
    same "$(ask '.sites[0] | [.file, .line, .source]' values mangled.emprof)" '["src/shapes.cpp",3,"each(\\x1bn);"]'
    same "$(ask '.sites[0].source' values --no-source mangled.emprof)" null
    mv src/shapes.cpp .private/key
    ln -s ../.private/key src/shapes.cpp
    same "$(ask '.sites[0].source' values mangled.emprof)" null
    install -m 600 .private/key ../secret
    ln -sf ../../secret src/shapes.cpp
    same "$(ask '.sites[0].source' values mangled.emprof)" null
    chmod 644 ../secret
    same "$(ask '.sites[0].source != null' values mangled.emprof)" true
    rm src/shapes.cpp
    mkfifo src/shapes.cpp
    em-prof values mangled.emprof
}

diff_finds_what_moved() {
    same "$(ask '[.method_overlap, .in_both, .changed, .only_old, .only_new]' diff story.emprof later.emprof)" \
        '[0.99,5,1,1,1]'
    same "$(ask '[.methods[] | [.name, .note, .change]]' diff story.emprof later.emprof)" \
        '[["cold","gone",-0.01],["fresh","new",0.01],["parse","other code",0]]'
    same "$(ask '[.sites[] | [.method, .value, .old_share, .new_share]]' diff story.emprof later.emprof)" \
        '[["dispatch","op_mul",0.25,0.75]]'
    same "$(ask '[.method_overlap, .edge_overlap]' diff story.emprof hostile.emprof)" '[0,0]'
    same "$(ask '[.only_old, .only_new]' diff --name fresh story.emprof later.emprof)" '[0,1]'
    refused 1 'matches the name' diff --name nothing story.emprof later.emprof
}

a_checksum_may_come_with_the_edges() {
    sample lazy old.emprof 1
    sample lazy new.emprof 2
    same "$(ask '[.in_both, .changed, .edge_overlap]' diff old.emprof new.emprof)" '[2,2,0]'
    same "$(ask '.methods[0].checksum' explain late new.emprof)" 2
    same "$(ask .work summary old.emprof new.emprof)" $((2 * $(ask .work summary old.emprof)))
}

summary_lists_what_was_left_in_the_queue() {
    sample lazy lazy.emprof 1
    same "$(ask '[.waiting, .queued[].name]' summary lazy.emprof)" '[1,"late"]'
    em-prof explain late lazy.emprof >out
    has out 'still in the queue'
    has out '5 4 late.c:11'
}

a_longer_run_of_the_same_is_no_different() {
    same "$(ask '[.method_overlap, .edge_overlap, .value_overlap, .methods, .sites]' \
        diff story.emprof --weight 7 story.emprof)" '[1,1,1,[],[]]'
}

merge_weighs_and_names_a_damaged_input() {
    em-prof merge -o sum.emprof story.emprof --weight 3 later.emprof
    same "$(ask '[.runs, .method_count, .work]' summary sum.emprof)" '[4,8,20000]'
    same "$(ask .work summary story.emprof later.emprof)" 10000
    same "$(ask '[.in_both, .changed, .only_old]' diff sum.emprof later.emprof)" '[6,0,2]'
    head -c 100 story.emprof >cut.emprof
    cp sum.emprof before
    refused 1 cut.emprof merge -o sum.emprof story.emprof cut.emprof
    cmp sum.emprof before
}

a_profile_round_trips() {
    em-prof merge -o copy.emprof story.emprof
    cmp copy.emprof story.emprof
}

order_lists_what_ran() {
    same "$(em-prof order story.emprof | xargs)" 'dispatch unstable parse_asm parse cold'
    same "$(em-prof order --kind global story.emprof | xargs)" 'zebra apple mango'
    same "$(em-prof order hostile.emprof 2>err | xargs)" "twin __proto__ 2 \$3"
    has err 'left out 18'
    same "$(em-prof order untidy.emprof | xargs)" 'outer stay.cold.'
}

# linker_obeys FORMAT LINK_FLAG...
linker_obeys() {
    need "ld.${2#-fuse-ld=}"
    printf 'int %s(int x) { return x + __LINE__; }\n' unused cold parse_asm parse unstable dispatch >app.c
    echo 'int main(void) { return 0; }' >>app.c
    em-prof order --format "$1" -o order story.emprof
    "$CC" -O2 -ffunction-sections "${@:2}" app.c -o app
    ./app
    same "$(nm -n app | grep -owE 'cold|parse_asm|parse|unstable|dispatch' | xargs)" \
        "$(em-prof order story.emprof | xargs)"
}

hostile_names_stay_text() {
    local command
    for command in summary methods values edges 'explain -n lines' 'explain -n title\x07' \
        'diff story.emprof'; do
        read -ra words <<<"$command"
        em-prof "${words[@]}" --top 0 hostile.emprof >out
        harmless out
        fails grep -q '^lines' out
        em-prof "${words[@]}" --top 0 --json hostile.emprof | jq -r '.. | strings' >out
        harmless out
    done
    ask '.methods[].name' methods --top 0 hostile.emprof >out
    has out '"quote\"back\\slash'"'"'&amp;"'
    has out '"two\\x0alines\\x0d\\x0aend_of_record"'
    has out '"日本語"'
    refused 1 'no\x1bsuch' summary $'no\033such'
}

counts_near_the_limit_do_not_wrap() {
    em-prof summary huge.emprof huge.emprof >out
    has out 'Entries 18,446,744,073,709,551,615'
    same "$(ask '[.methods[] | .work > 0 and .share > 0 and .share < 1] | all' methods huge.emprof)" true
}

an_empty_profile_is_an_answer() {
    local command
    for command in summary methods values edges; do
        em-prof "$command" empty.emprof >out
        [[ -s out ]]
        ask . "$command" empty.emprof
    done
    same "$(ask '[.method_overlap, .only_new]' diff empty.emprof story.emprof)" '[0,6]'
    same "$(em-prof order empty.emprof)" ''
}

mistakes_get_one_line() {
    echo 'some text, and not a profile at all' >text
    refused 1 missing.emprof summary missing.emprof
    refused 1 text methods text
    refused 1 "$scratch" methods "$scratch"
    refused 2 'no command'
    refused 2 "not 'method'" method story.emprof
    refused 2 "unknown option '--tpo'" methods --tpo 3 story.emprof
    refused 2 '--top needs a value' methods story.emprof --top
    refused 2 "not '-1'" methods --top -1 story.emprof
    refused 2 "not '1.5'" merge -o x --weight 1.5 story.emprof
    refused 2 'before the files' merge -o x story.emprof --weight 2
    refused 2 'does not take --sort' values --sort work story.emprof
    refused 2 'needs a profile' summary
    refused 2 'two profiles' diff story.emprof
    refused 2 "method's name" explain story.emprof
    refused 2 'needs -o' merge story.emprof
    refused 2 'proftext, json, pprof, lcov' export --format xml story.emprof
}

a_failure_leaves_the_output_alone() {
    mkdir kept
    echo old >kept/file
    refused 1 missing.emprof report -o kept/file missing.emprof
    (
        trap '' XFSZ
        ulimit -f 4
        refused 1 'cannot write kept/file: File too large' report -o kept/file story.emprof
    )
    same "$(ls kept) $(<kept/file)" 'file old'
    refused 1 'cannot write absent/file' report -o absent/file story.emprof
    refused 1 'No space left' methods -o /dev/full story.emprof
    refused 1 'No space left' export --format pprof -o /dev/full story.emprof
    cp later.emprof before
    refused 1 'later.emprof is a saved profile' report -o later.emprof story.emprof
    cmp later.emprof before
    head -c 100 later.emprof >damaged.emprof
    refused 1 'damaged.emprof is a saved profile' report -o damaged.emprof story.emprof
}

output_goes_through_links() {
    echo old >real
    chmod 600 real
    ln -s real link
    em-prof order -o link story.emprof
    same "$(stat -c %a real) $(readlink link) $(head -n 1 real)" '600 real dispatch'
    same "$(em-prof order -t 1 -o /dev/stdout story.emprof)" dispatch
    echo old >log
    em-prof order -t 1 -o /dev/stdout story.emprof >>log
    em-prof order -t 1 -o /dev/stderr story.emprof 2>>log
    same "$(xargs <log)" 'old dispatch dispatch'
}

a_closed_pipe_is_quiet() {
    sample many many.emprof 300 1
    trap '' PIPE
    { em-prof edges --top 0 many.emprof 2>err || :; } | head -n 1 >out
    has out COUNT
    same "$(<err)" ''
}

only_a_terminal_gets_colour() {
    need script
    TERM=xterm NO_COLOR='' script -qec 'em-prof methods story.emprof' /dev/null >out
    grep -q $'\033' out
    TERM=xterm NO_COLOR=1 script -qec 'em-prof methods story.emprof' /dev/null >out
    fails grep -q $'\033' out
    exits 2 script -qec 'em-prof report story.emprof' /dev/null >out
    has out 'give -o FILE'
}

a_short_summary_agrees_with_a_whole_one() {
    local facts='del(.sites) | .methods |= .[:3]'
    sample many many.emprof 2000 1
    same "$(ask "$facts" summary --top 3 many.emprof)" "$(ask "$facts" summary --top 0 many.emprof)"
    same "$(ask .method_count summary many.emprof)" 2000
}

only_a_terminal_gets_progress() {
    need script
    sample many many.emprof 20000 1
    script -qec 'em-prof methods -o table many.emprof' /dev/null >out
    [[ $(<out) == *$'\rReading: 51%\033[K'*$'%\033[K\r\033[K' ]]
    script -qec 'em-prof merge -o sum.emprof many.emprof story.emprof' /dev/null >out
    [[ $(<out) == *$'\rMerging: 50%\033[K'*$'\r\033[K' ]]
    em-prof methods -o table many.emprof 2>err
    same "$(<err)" ''
}

help_and_version() {
    em-prof values --help >out
    has out 'Examples:'
    em-prof --version | grep -E '^em-prof .* [0-9]+\.[0-9]+'
}

for name in summary_adds_up methods_are_ranked top_is_a_prefix_of_all names_filter tables_are_aligned \
    a_long_table_is_whole_in_order_and_aligned \
    sites_are_classed_and_ranked_by_gain edges_give_branch_shares explain_tells_the_story \
    a_checksum_may_come_with_the_edges summary_lists_what_was_left_in_the_queue \
    a_site_with_no_named_value_is_not_megamorphic verdicts_are_true \
    names_are_demangled_and_shortened loops_and_sites_quote_their_source \
    diff_finds_what_moved a_longer_run_of_the_same_is_no_different \
    merge_weighs_and_names_a_damaged_input a_profile_round_trips order_lists_what_ran \
    hostile_names_stay_text counts_near_the_limit_do_not_wrap an_empty_profile_is_an_answer \
    mistakes_get_one_line a_failure_leaves_the_output_alone output_goes_through_links \
    a_closed_pipe_is_quiet only_a_terminal_gets_colour only_a_terminal_gets_progress \
    a_short_summary_agrees_with_a_whole_one help_and_version; do
    check "${name//_/ }" $name
done
check 'lld obeys the order' linker_obeys lld -fuse-ld=lld -Wl,--symbol-ordering-file=order
check 'gold obeys the order' linker_obeys gold -fuse-ld=gold -Wl,--section-ordering-file=order
check 'GNU ld obeys the order' linker_obeys ld -fuse-ld=bfd -Wl,-T,order
finish
