#!/usr/bin/env bash
# A compile that is disturbed, starved or given damaged input either ends well or says why not.
. tests/support/script.sh
. tests/em-run/common.sh

need "$BUILD/bin/em-prof"
bitcode first_calls

# A sanitizer has its own malloc and signal handlers, and links LLVM as a shared library.
skip_if_sanitized() {
    [[ -z ${SAN:-} ]] || { echo "em-run is built with a sanitizer" && return 77; }
}

a_handler_that_interrupted_malloc_runs() {
    skip_if_sanitized
    exits 7 timeout 20 em-run first_calls.bc malloc
}

a_handler_that_holds_the_only_arena_says_so() {
    skip_if_sanitized
    MALLOC_ARENA_MAX=1 fails timeout 20 em-run first_calls.bc malloc 2>errors
    has errors '^em-run: cannot compile fresh: .* interrupted malloc'
}

a_child_of_the_bare_system_call_says_so() {
    skip_if_sanitized
    fails timeout 20 em-run first_calls.bc clone 2>errors
    has errors '^em-run: cannot compile fresh: .* no compiler thread'
}

a_fork_waits_for_a_compile() {
    mkfifo pipe
    exits 7 timeout 20 em-run first_calls.bc compile
}

# in_constructor BODY: runs it in a function that a library's constructor is the first to call.
in_constructor() {
    "$CLANG" -shared -fPIC -x c - -o libstarts.so <<<'void hello(void);
        __attribute__((constructor)) static void start(void) {hello();}'
    "$CLANG" -w -emit-llvm -c -x c - -o starts.bc <<<"#include <dlfcn.h>
        __int128 wide;
        void hello(void) {$1}
        int main(void) {return dlopen(\"./libstarts.so\", RTLD_NOW) ? wide : 2;}"
    timeout 60 em-run starts.bc
}

wide_atomics_need_no_library_named() {
    exits 7 in_constructor '__atomic_fetch_add(&wide, 7, __ATOMIC_SEQ_CST);'
}

a_first_call_that_needs_the_lock_of_the_loader_says_so() {
    local body
    for body in '__asm__("call missing");' '__asm__(".skip 3000000, 0x90");'; do
        fails in_constructor "$body" 2>errors
        has errors '^em-run: cannot compile hello: .* inside the dynamic loader'
    done
}

# too_little_is_named OPTION: a run that gets by returns 2. The dynamic loader refuses with 127, and
# with less still the kernel ends the process before its first instruction.
too_little_is_named() {
    skip_if_sanitized
    local kilobytes status refused=0 least=1000
    ulimit -c 0
    until (ulimit "$1" "$least" && LD_TRACE_LOADED_OBJECTS=1 exec em-run) &>/dev/null; do
        least=$((least + 1000))
    done 2>/dev/null
    for ((kilobytes = least; kilobytes <= least + 250000; kilobytes += 1000 + (kilobytes - least) / 8)); do
        status=0
        timeout 20 bash -c "ulimit $1 $kilobytes && exec em-run first_calls.bc" 2>errors || status=$?
        ((status != 2 && status != 127)) || continue
        same "$kilobytes: $status, $(wc -l <errors) line" "$kilobytes: 1, 1 line"
        has errors 'memory|address space|cannot start thread'
        refused=$((refused + 1))
    done
    ((refused))
}

# Without an argument main() returns 2 at once, which is also right if the damage is elsewhere.
damaged_bitcode_is_refused_in_one_line() {
    skip_if_sanitized
    local size seed status refused=0
    size=$(stat -c %s first_calls.bc)
    for ((seed = 1; seed <= 60; seed++)); do
        cp first_calls.bc damaged.bc
        printf '\377\125' |
            dd of=damaged.bc bs=1 seek=$((size * (30 + seed) / 100)) conv=notrunc status=none
        status=0
        timeout 20 em-run damaged.bc 2>errors || status=$?
        ((status != 2)) || continue
        same "$seed: $status, $(wc -l <errors) line" "$seed: 1, 1 line"
        refused=$((refused + 1))
    done
    ((refused))
}

calls_that_never_come_back_invent_no_counts() {
    bitcode leaving
    em-run --no-tier-up --save leaving.emp leaving.bc
    em-prof edges --name after_call leaving.emp >table
    same "$(awk 'NR > 1 {print $1}' table | xargs)" "100 100 100 100 0 0 0 0"
}

run calls_that_never_come_back_invent_no_counts
run a_handler_that_interrupted_malloc_runs
run a_handler_that_holds_the_only_arena_says_so
run a_child_of_the_bare_system_call_says_so
run a_fork_waits_for_a_compile
run wide_atomics_need_no_library_named
run a_first_call_that_needs_the_lock_of_the_loader_says_so
check 'too little address space is named' too_little_is_named -v
check 'too little room for data is named' too_little_is_named -d
run damaged_bitcode_is_refused_in_one_line
finish
