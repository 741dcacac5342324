#!/usr/bin/env bash
# The real perf, gdb and babeltrace2 read what the bundled modules write, and modules load from files.
. tests/support/script.sh

watched=$BUILD/tests/observe/watched
need "$watched"
include=$PWD/include
lcov2=$PWD/tests/support/lcov2.awk

# in_own_folder FUNCTION [PROGRAM]: runs a case in an empty folder, if its program is installed.
in_own_folder() {
    if (($# > 1)) && ! type -P "$2" >/dev/null; then
        echo "$2 is missing"
        return 77
    fi
    mkdir "$scratch/$1"
    cd "$scratch/$1"
    "$1"
}

# has FILE PATTERN [COUNT]
has() {
    local found
    found=$(grep -cE -- "$2" "$1" || true)
    ((${3:-found} == found && (found > 0 || $# > 2))) || {
        head -n 25 "$1"
        echo "$found lines of $1 match: $2"
        return 1
    }
}

perf() {
    command perf --buildid-dir "$scratch/ids" "$@"
}

record() {
    perf record -q -e cpu-clock:u -o probe.data true || {
        echo "perf may not record here"
        return 77
    }
    perf record -q -N --no-bpf-event -k mono -F 2000 -e cpu-clock:u -o perf.data "$@"
}

perf_names_code_from_the_map() {
    record "$watched" nested perfmap:tiers=yes
    perf script -i perf.data -F pid,ip,sym >report
    rm "/tmp/perf-$(awk '{print $1; exit}' report).map"
    has report 'inner \[tier 1\]'
}

perf_gives_lines_from_the_jitdump() {
    record "$watched" nested jitdump:dir=.
    perf inject --jit -i perf.data -o jit.data
    perf report -i jit.data --stdio --sort sym,srcline >lines
    has lines 'inner +script.js:77'

    # perf has made an ELF file of each function. The line changes exactly at the call.
    local file start
    file=$(grep -l outer jitted-*.so)
    start=0x$(nm "$file" | awk '$3 == "outer" {print $1}')
    same "$(printf '%x\n' $((start)) $((start + 7)) $((start + 8)) $((start + 11)) |
        addr2line -s -e "$file" | xargs)" "script.js:200 script.js:200 library.js:12 library.js:12"
}

perf_reads_one_jitdump_from_two_managers_that_reuse_addresses() {
    record "$watched" two-managers jitdump:dir=.
    same "$(find . -name 'jit-*.dump' | wc -l)" 1
    perf inject --jit -i perf.data -o jit.data
    same "$(find . -name 'jitted-*.so' | wc -l)" 121
    perf script -i jit.data -F ip,sym >report
    same "$(grep -oE 'early|thread[0-9].*' report | LC_ALL=C sort -u | tr '\n' ' ')" \
        "early $(printf 'thread%s ' {0..3}'\x0av'{0,10,20})"
}

debug() {
    gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'set breakpoint pending on' "$@" >log 2>&1 ||
        true
    if grep -q 'ptrace: Operation not permitted' log; then
        echo "gdb may not trace here"
        return 77
    fi
}

gdb_breaks_in_code_and_unwinds_through_it() {
    debug -ex 'break inner' -ex run -ex backtrace -ex delete -ex 'break library.js:12' -ex continue \
        -ex 'backtrace 1' -ex delete -ex 'break after_unload' -ex continue \
        -ex 'info address inner' -ex 'info address outer' --args "$watched" nested gdb
    has log '^#0 .*inner \(\) at script.js:77'
    has log '^#1 .*outer \(\) at library.js:12'
    has log '^#[2-5] .* main '
    has log '^#0 .*outer \(\) at library.js:12'
    has log 'No symbol "inner"'
    has log 'Symbol "outer" is a function'
}

# gdb reads the executable's descriptor in place of the library's. Linkers differ in whether they
# leave a hidden symbol global.
gdb_finds_code_in_a_host_with_a_hidden_descriptor() {
    printf '%s\n' 'struct { int version, action; void *entry, *first; } __jit_debug_descriptor = {1};' \
        '__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__(""); }' >hidden.c
    local linker
    for linker in bfd gold lld; do
        type -P "ld.$linker" >/dev/null || continue
        "$CC" -fuse-ld="$linker" -fvisibility=hidden -pthread hidden.c \
            "$BUILD/obj/tests/observe/watched.o" -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lem -o host
        debug -ex 'break inner' -ex run -ex backtrace --args ./host nested gdb
        echo "linked by $linker"
        has log '^#1 .*outer \(\) at library.js:12'
    done
}

coverage_keeps_the_rules_of_lcov_2() {
    "$watched" closure coverage:out=info
    awk -f "$lcov2" info
    same "$(grep -E '^(SF|FN|DA):' info | xargs)" \
        'SF:/src/a.js FN:1,outer FN:2,3,inner DA:1,4 DA:2,0 DA:3,0 DA:5,4'
    lcov --summary info >log 2>&1
    has log '1 of 2 functions' 1
}

a_field_may_be_named_as_a_keyword() {
    "$watched" keywords trace:dir=.
    babeltrace2 . >log
    same "$(sed -nE 's/.* host:(\w+): .*\{ \1 = ([0-9]+) .*/\2/p' log | xargs)" "$(seq 0 13 | xargs)"
}

samples_follow_generated_frames() {
    "$watched" nested sample:out=stacks,tiers=yes
    has stacks ';outer \[tier 1\];inner \[tier 1\] [0-9]+$'
    # The program runs there for 200 ms of CPU time, at 997 Hz.
    awk '/;inner / {n += $NF} END {print n; exit n < 100 || n > 400}' stacks
}

babeltrace_reads_every_kind_of_event() {
    "$watched" events trace:dir=a/b,keywords=all
    babeltrace2 a >log 2>warnings
    same "$(cat warnings)" ""
    has log 'em:module_at_start: .*name = "library"' 1
    has log 'em:module_at_end: .*name = "library"' 1
    has log 'em:code_at_start: .*name = "before"' 1
    has log 'em:code_load: .*tier = 1, name = "during"' 1
    has log 'em:code_unload: .*name = "before"' 1
    has log 'em:code_at_end: .*name = "during"' 1
    has log 'em:code_' 4
    has log 'em:method_name: .*name = "busy"' 1
    has log 'em:method_(enter|leave):' 20000
    has log 'em:allocation: .*object = 0x10, type = 0x2, bytes = 24' 10000
    has log 'em:type_name: .*id = 0x2, name = "List \\"of\\"\\\\x0a", count = 1.*type = 0x1' 1
    has log 'em:type_name:' 3
    has log 'em:throw: .*type = 0x1' 4
    has log 'em:gc: .*phase = 5, generation = 2' 4
    has log 'em:gc_roots: .*object = 0x10, slot = 0x0, flags = 1' 4
    has log 'em:gc_moves: .*from = 0x10, to = 0x20' 4
    same "$(grep 'em:thread_stop' log | grep -o 'tid = [0-9]*' | sort -u | wc -l)" 4
    has log 'host:wrapper: .*references = -9999, struct = 0x9, label = "w", weight = 0.5' 1
    same "$(grep -o 'references = ' log | wc -l)" 10000
    # 210,000 bytes of records need four batches at least.
    (($(grep -c host:wrapper log) >= 4))
}

a_trace_holds_compiles_and_samples() {
    "$watched" compile trace:dir=.
    "$watched" nested trace:dir=. sample
    babeltrace2 . >log
    has log 'em:compile_done: .*jit = "baseline", tier = 0' 1
    has log 'em:tier_change: .*from = -1, to = 0' 1
    has log 'em:sample: .*weight = [1-9].*tier = 1'
    has log 'em:shutdown' 2
}

a_trace_holds_what_the_manager_raises() {
    "$watched" life trace:dir=.
    babeltrace2 . >log
    local event
    for event in start module_load module_unload method_unload pause resume compile_done \
        compile_failed deoptimize shutdown; do
        has log "em:$event:" 1
    done
    has log 'em:thread_start: .*name = "em-'
    has log 'em:thread_stop: .*name = "em-'
    has log 'em:compile_(queued|begun):' 4
}

module_arguments_choose_what_is_traced() {
    kinds() {
        "$watched" events "trace:dir=$1,$2"
        babeltrace2 "$1" | grep -oP ' (em|host):\K\w+' | grep -vE '_name|^(start|shutdown)' |
            LC_ALL=C sort -u | xargs
    }
    same "$(kinds a keywords=jit)" "code_load code_unload"
    same "$(kinds b 'keywords=JIT+end')" "code_at_end code_load code_unload"
    same "$(kinds c 'keywords=loader,start')" "module_at_start"
    same "$(kinds d 'keywords=gc+exceptions,level=info')" "gc throw"
    same "$(kinds e 'require=gc+moves')" "gc_moves"
    same "$(kinds f keywords=0x100000000)" "wrapper"
}

names_that_were_lost_with_a_batch_are_given_again() {
    fails "$watched" names
    babeltrace2 . >log 2>warnings
    has log 'em:throw:' 0
    has log 'em:catch:' 2
    has log 'em:method_name: .*name = "lost"' 1
    has log 'em:type_name: .*name = "Lost"' 1
}

a_child_has_its_own_trace() {
    "$watched" fork trace:dir=.
    same "$(find . -name metadata | wc -l)" 2
    babeltrace2 . >log
    for generation in 1 2 3; do
        has log "generation = $generation" 10
    done
}

a_trace_that_lost_events_says_how_many_and_still_reads() {
    fails "$watched" full-disk trace:dir=.,keywords=gc 2>error
    has error 'module trace: cannot write in .*File too large; [0-9]+ events were dropped' 1
    babeltrace2 . >log 2>warnings
    local dropped
    dropped=$(grep -oE '[0-9]+ events were' error | cut -d' ' -f1)
    has warnings "discarded $dropped events" 1
    has log 'em:gc:' $((30000 - dropped))
}

the_example_module_loads_once_into_a_static_host() {
    local module=$BUILD/lib/libem-module-slow.so
    LD_LIBRARY_PATH=$BUILD/lib "$watched" compile slow "$module" slow:1e9 2>log
    has log '^slow: compiled took [0-9.]+ ms for tier 0$' 1
    exits 2 "$watched" compile "$module:soon" 2>log
    has log '^module slow: the argument is a number' 1
}

modules_work_in_a_host_with_no_shared_libraries() {
    "$CC" -static -pthread "$BUILD/obj/tests/observe/watched.o" "$BUILD/lib/libem.a" -lm -o host
    ./host compile "$BUILD/lib/libem-module-slow.so" calls 2>log
    has log '^slow: compiled took' 1
    has em-calls.tsv '^calls' 1
}

a_report_to_a_redirected_stream_keeps_what_is_there() {
    echo earlier >log
    "$watched" fork calls:out=/dev/stdout >>log
    has log '^earlier$' 1
    has log '^calls' 2
}

an_event_that_is_off_is_one_load_and_one_branch() {
    [[ $(uname -m) == x86_64 ]] || {
        echo "this reads x86-64 assembly"
        return 77
    }
    printf '%s\n' '#include <em/events.h>' 'void f(em_observer *o, const em_type *t, uint64_t n)' \
        '{ em_raise_allocation(o, (em_object_event){.type = t, .bytes = n}); }' |
        "$CC" -I"$include" -O2 -fno-stack-protector -S -x c - -o - | sed '/\bret/q' >path
    has path '\(%' 1
    has path '^\s+j' 1
    has path '^\s+call' 0
}

a_missing_or_foreign_or_outdated_module_is_a_clear_error() {
    exits 2 "$watched" compile absent 2>log
    has log "cannot load module 'absent': libem-module-absent.so: .*No such file" 1
    echo 'int other;' | "$CC" -shared -fPIC -x c - -o foreign.so
    exits 2 "$watched" compile ./foreign.so 2>log
    has log 'foreign.so is not a libem module' 1
    printf '%s\n' '#include <em/profiler_module.h>' '#undef EM_PROFILER_VERSION' \
        '#define EM_PROFILER_VERSION 99' 'EM_PROFILER_MODULE(old, 0);' |
        "$CC" -I"$include" -shared -fPIC -x c - -o old.so
    exits 2 "$watched" compile ./old.so 2>log
    has log 'old.so was built for version 99 .* has version 1' 1
}

run() {
    check "${1//_/ }" in_own_folder "$@"
}

run perf_names_code_from_the_map perf
run perf_gives_lines_from_the_jitdump perf
run perf_reads_one_jitdump_from_two_managers_that_reuse_addresses perf
run gdb_breaks_in_code_and_unwinds_through_it gdb
run gdb_finds_code_in_a_host_with_a_hidden_descriptor gdb
run coverage_keeps_the_rules_of_lcov_2 lcov
run a_field_may_be_named_as_a_keyword babeltrace2
run samples_follow_generated_frames
run babeltrace_reads_every_kind_of_event babeltrace2
run a_trace_holds_compiles_and_samples babeltrace2
run a_trace_holds_what_the_manager_raises babeltrace2
run module_arguments_choose_what_is_traced babeltrace2
run names_that_were_lost_with_a_batch_are_given_again babeltrace2
run a_child_has_its_own_trace babeltrace2
run a_trace_that_lost_events_says_how_many_and_still_reads babeltrace2
run the_example_module_loads_once_into_a_static_host
run modules_work_in_a_host_with_no_shared_libraries
run a_report_to_a_redirected_stream_keeps_what_is_there
run an_event_that_is_off_is_one_load_and_one_branch
run a_missing_or_foreign_or_outdated_module_is_a_clear_error
finish
