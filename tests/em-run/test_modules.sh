#!/usr/bin/env bash
# Each bundled module through em-run, read by the real llvm-cov, perf, gdb and babeltrace2.
. tests/support/script.sh
. tests/em-run/common.sh

bitcode counted -g && bitcode nested -g || exit
with_settle=(em-run --module "$settle" -l "$settle")

# executed: "LINE 1" or "LINE 0", from lcov.
executed() {
    awk -F '[:,]' '$1 == "DA" {print $2, ($3 > 0)}' | sort
}

# llvm-cov also lists the lines of a function that have no code: braces, labels and declarations.
coverage_agrees_with_llvm_cov() {
    need llvm-cov-19 llvm-profdata-19
    "$CLANG" -fprofile-instr-generate=clang.raw -fprofile-update=atomic -fcoverage-mapping \
        "$programs/counted.c" -o counted
    ./counted
    llvm-profdata-19 merge clang.raw -o clang.profile
    llvm-cov-19 export --format=lcov --instr-profile=clang.profile counted | executed >theirs
    has theirs ' 0$'
    grep -nE '[;(]' "$programs/counted.c" | grep -vE ':(static|int) |:    pthread_t' | cut -d: -f1 |
        sort >statements
    "$CLANG" -g -emit-llvm -c "$programs/counted.c" -o unoptimised.bc
    for program in unoptimised.bc counted.bc; do
        tiered --log --module coverage:out=ours.info "$program" 2>log
        has log '^em: compile .* tier=1'
        has ours.info "^SF:$programs/counted.c$"
        has ours.info '^FNDA:120000,classify$'
        executed <ours.info >ours
        join ours theirs | awk '$2 != $3 {print "line, ours, theirs:", $0; bad = 1} END {exit bad}'
        diff <(join statements ours) <(join statements theirs)
    done
    has ours ' 0$'
}

coverage_without_debug_information_says_so() {
    "$CLANG" -emit-llvm -c "$programs/counted.c" -o bare.bc
    fails em-run --module coverage:out=bare.info bare.bc 2>error
    has error '^em-run: .*coverage'
}

calls_are_counted_in_every_tier() {
    tiered --stress --module calls:out=calls.tsv counted.bc
    same "$(awk '$4 ~ /^(classify|fib|twice|jump|main)$/ {print $4 "=" $1}' calls.tsv | sort | xargs)" \
        "classify=120000 fib=21891 jump=1 main=1 twice=30100"
}

samples_have_whole_stacks() {
    unsanitized "ThreadSanitizer holds signals back" thread
    tiered --module sample:out=stacks,tiers=yes nested.bc
    has stacks 'main \[tier .\];outer \[tier 1\];inner \[tier 1\] [0-9]+$'
    tiered --no-tier-up --module sample:out=stacks nested.bc
    has stacks 'main;outer;inner [0-9]+$'
}

a_trace_holds_the_compiles() {
    need babeltrace2
    tiered --module trace:dir=trace counted.bc
    babeltrace2 trace >log
    has log 'em:compile_done: .*tier = 1'
    has log 'em:code_load: .*name = "classify"'
}

record() {
    need perf
    export PERF_BUILDID_DIR=$scratch/ids
    perf record -q -N -e cpu-clock:u -o probe.data true || {
        echo "perf may not record here"
        return 77
    }
    perf record -q -N --no-bpf-event -g -k mono -F 1000 -e cpu-clock:u -o perf.data \
        "${with_settle[@]}" "$@" nested.bc
}

# stacks FILE: one line for each sample, from the leaf.
stacks() {
    perf script -i "$1" --comms nested.bc -F ip,sym --max-stack 3 |
        awk 'NF {$1 = ""; stack = stack $0; next} stack {print stack; stack = ""}'
}

perf_names_and_unwinds_from_the_map() {
    record --module perfmap:tiers=yes
    stacks perf.data >report
    rm "/tmp/perf-$(perf script -i perf.data -F pid | awk 'NR == 1 {print $1}').map"
    has report '^ inner \[tier 1\] outer \[tier 1\] main'
}

perf_gives_lines_from_the_jitdump() {
    record --module jitdump:dir=.
    perf --buildid-dir "$scratch/ids" inject --jit -i perf.data -o jit.data
    stacks jit.data >report
    has report '^ inner outer main'
    perf report -i jit.data --stdio --no-children -g none --symbols inner --sort sym,srcline >lines
    has lines 'nested.c:1[01]'
}

# Between the two breaks, main waits for the optimised code.
gdb_breaks_and_unwinds_in_both_tiers() {
    need gdb
    gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' \
        -ex 'set breakpoint pending on' -ex 'break inner' -ex run -ex backtrace -ex delete \
        -ex 'break nested.c:33' -ex continue -ex delete \
        -ex 'break nested.c:11' -ex continue -ex backtrace \
        --args "${with_settle[@]}" --log --module gdb nested.bc >log 2>&1 || true
    ! grep 'ptrace: Operation not permitted' log || return 77
    sed -nE 's/^#[0-2] .* (\w+) \(\) at .*(nested.c):([0-9]+)/\1:\3/p
        s/^em: compile inner (tier=.).*/\1/p' log | xargs >story
    has story '^tier=0 inner:(8|10) outer:16 main:32 (tier=1 )+inner:11 outer:16 main:32$'
    same "$(grep -c '^#.* main (argc=' log)" 2
}

run coverage_agrees_with_llvm_cov
run coverage_without_debug_information_says_so
run calls_are_counted_in_every_tier
run samples_have_whole_stacks
run a_trace_holds_the_compiles
run perf_names_and_unwinds_from_the_map
run perf_gives_lines_from_the_jitdump
run gdb_breaks_and_unwinds_in_both_tiers
finish
