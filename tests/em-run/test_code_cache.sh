#!/usr/bin/env bash
# What --save and --load do with optimised code. tests/programs checks that such code is right.
. tests/support/script.sh
. tests/em-run/common.sh

bitcode promotion && bitcode phases && bitcode awkward_exit -D_GNU_SOURCE || exit

# fresh FUNCTION: one case, in a folder and with a cache of its own.
fresh() {
    mkdir "$scratch/$1" && cd "$scratch/$1" && cp ../*.bc . || exit
    export XDG_CACHE_HOME=$PWD/caches
    cache=$XDG_CACHE_HOME/libem
    run "$1"
}

train() {
    same "$(tiered --save p.emp "$@" promotion.bc unchanging)" "add/0 apply/1"
}

# starts_in CODE OPTION...: where the first call runs. With no worker, only the cache can get there
# before it.
starts_in() {
    same "$(tiered --log --set workers=0 "${@:2}" promotion.bc unchanging 2>log)" "$1 apply/1"
}

starts_warm() {
    starts_in apply/1 "$@"
    has log '^em: cache: restored functions=[1-9]'
}

# starts_cold REASON OPTION...
starts_cold() {
    starts_in add/0 "${@:2}"
    has log "^em: cache: .*$1"
}

count_files() {
    find . -path "./${cache#"$PWD"/}/*" -type f | wc -l
}

the_first_call_runs_optimised_code() {
    train
    starts_warm --load p.emp
    has log '^em: compile apply tier=1'
    fails has log '^em: compile apply tier=0'
    same "$(stat -c %a "$cache")" 700
}

a_warm_run_compiles_nothing_for_a_first_call() {
    tiered --set 'tier.filter=-name=*' --save p.emp promotion.bc unchanging >cold
    tiered --set 'tier.filter=-name=*' --log --load p.emp promotion.bc unchanging >warm 2>log
    cmp cold warm
    has log '^em: compile main tier=0'
    has <(tail -n 1 log) '^em: cache: restored'
}

# Otherwise its usual call targets would look like a change, and be compiled again in every run.
cached_code_knows_the_targets_that_it_was_compiled_for() {
    need "$BUILD/bin/em-prof"
    train
    starts_warm --load p.emp --save q.emp
    "$BUILD/bin/em-prof" values q.emp >sites
    has sites 'apply .* call'
    fails has sites others
}

a_cached_guard_that_keeps_missing_is_replaced() {
    train
    same "$(tiered --log --load p.emp promotion.bc 2>log)" "apply/1 apply/1 flip/0 apply/1 right"
    has log '^em: compile apply tier=1 .*: .* went from [0-9]+% to [0-9]+%$'
}

cold_code_of_a_cached_function_is_compiled_and_taken_back_in() {
    tiered --save p.emp phases.bc unchanging
    same "$(tiered --log --load p.emp phases.bc 2>log)" "step/1 region step/1"
    has log '^em: cache: restored'
    has log '^em: compile step tier=1 .*: edge [0-9]+ went from [0-9]+% to [0-9]+%$'
}

the_code_follows_the_profile_and_not_its_name() {
    train
    mv p.emp moved.emp
    starts_warm --load moved.emp
    train --no-code-cache
    starts_cold 'has no code' --load p.emp
}

a_profile_from_elsewhere_is_cached_by_its_first_run() {
    train --no-code-cache
    fails test -e "$cache"
    starts_cold 'has no code' --load p.emp --save other.emp
    starts_warm --load p.emp
    starts_warm --load other.emp
}

one_file_serves_for_loading_and_saving() {
    train
    starts_warm --load p.emp --save p.emp
    starts_warm --load p.emp --save p.emp
    starts_warm --load p.emp
    need em-prof
    em-prof methods p.emp >table
    has table apply
}

code_is_handed_on_only_so_often_and_then_profiled_again() {
    train
    local i
    for ((i = 0; i < 8; i++)); do
        starts_warm --load p.emp --save p.emp
    done
    starts_cold 'has no code' --load p.emp --save p.emp
    starts_warm --load p.emp --save p.emp
}

one_odd_run_does_not_replace_the_code_of_a_profile() {
    train
    same "$(tiered --load p.emp --save odd.emp promotion.bc)" "apply/1 apply/1 flip/0 apply/1 right"
    starts_warm --load p.emp
    tiered --log --set workers=0 --load odd.emp promotion.bc unchanging >out 2>log
    has log '^em: cache: restored'
    has out '^add/'
}

exit_may_interrupt_malloc() {
    need "$BUILD/lib/libem-jemalloc.a" # without it, saving the profile needs malloc too
    timeout 60 em-run --module "$settle" -l "$settle" --save p.emp awkward_exit.bc
    same "$(count_files)" 1
}

exit_may_have_a_small_stack() {
    tiered --save p.emp --dump-values values --module sample:out=stacks awkward_exit.bc small-stack
    same "$(count_files)" 1
}

a_forked_child_caches_nothing() {
    tiered --save p.emp awkward_exit.bc child
    ls p.emp.*
    same "$(count_files)" 0
}

a_run_that_adds_nothing_writes_nothing() {
    train
    starts_warm --load p.emp # it may still compile what the first run was waiting for
    local before
    before=$(ls -i "$cache")
    starts_warm --load p.emp
    same "$(ls -i "$cache")" "$before"
}

a_changed_program_does_not_get_the_old_code() {
    train
    sed 's/+ 3/+ 4/' "$programs/promotion.c" |
        "$CLANG" -I"$programs" -O2 -Xclang -disable-llvm-passes -emit-llvm -c -x c - -o promotion.bc
    same "$(tiered --log --load p.emp promotion.bc 2>log | awk '{print $NF}')" right
    has log '^em: cache: .*has no code'
}

another_build_of_em_run_does_not_get_it() {
    need objcopy
    train
    objcopy --dump-section .note.gnu.build-id=id "$BUILD/bin/em-run" /dev/null
    printf 'another' | dd of=id bs=1 seek=16 conv=notrunc status=none
    mkdir bin
    objcopy -g --update-section .note.gnu.build-id=id "$BUILD/bin/em-run" bin/em-run
    PATH=$PWD/bin:$PATH starts_cold 'has no code' --load p.emp
}

settings_that_change_code_have_their_own() {
    train
    local setting
    for setting in llvm.outline=off llvm.use_edges=off tier.filter=-name=main; do
        starts_cold 'has no code' --load p.emp --set "$setting"
    done
    starts_cold 'has no code' --load p.emp --module gdb # which needs frame pointers
    starts_warm --load p.emp --set threshold.entry=5000
    same "$(tiered --no-tier-up --load p.emp promotion.bc unchanging)" "add/0 add/0"
}

code_that_reports_calls_is_not_cached() {
    train --module calls:out=calls
    same "$(count_files)" 0
    train
    starts_cold 'serves only one run' --load p.emp --module calls:out=calls
    has calls '^100002\s.*add'
}

a_damaged_file_is_passed_over_and_replaced() {
    train
    truncate -s -1 "$cache"/*
    starts_cold 'is damaged' --load p.emp
    starts_warm --load p.emp
}

a_file_under_another_name_is_refused() {
    train
    local ours=("$cache"/*)
    rm "${ours[0]}"
    tiered --save other.emp phases.bc unchanging
    mv "$cache"/* "${ours[0]}"
    starts_cold 'is damaged' --load p.emp
}

a_folder_that_others_can_reach_is_not_used() {
    train
    chmod 770 "$cache"
    starts_cold 'open to other users' --load p.emp
    fails em-run --code-cache "$cache" --load p.emp promotion.bc 2>log
    has log "^em-run: cannot keep code in $cache: .*chmod 700"
}

another_users_folder_is_not_used() {
    train
    chown 1 "$cache" || { echo "only root can give a folder away" && return 77; }
    starts_cold "another user's" --load p.emp
    mkdir home && chown 1 home
    HOME=$PWD/home XDG_CACHE_HOME='' starts_cold "another user's" --load p.emp
    fails test -e home/.cache
}

the_folder_can_be_chosen() {
    train --code-cache chosen
    starts_warm --load p.emp --code-cache chosen/
    starts_in add/0 --load p.emp --code-cache chosen --no-code-cache
    fails test -e "$cache"
    mkdir home
    HOME=$PWD/home XDG_CACHE_HOME='' train
    XDG_CACHE_HOME=$PWD/home/.cache starts_warm --load p.emp
}

without_a_folder_the_run_is_as_before_and_silent() {
    HOME='' XDG_CACHE_HOME='' train 2>errors
    XDG_CACHE_HOME=/dev/null train 2>>errors
    same "$(cat errors)" ""
    fails em-run --code-cache absent/folder --load p.emp promotion.bc 2>log
    has log '^em-run: cannot keep code in absent/folder: No such file'
}

only_a_run_with_a_profile_touches_the_cache() {
    tiered promotion.bc unchanging
    fails test -e "$XDG_CACHE_HOME"
}

a_profile_in_a_pipe_is_read_once() {
    train
    starts_cold 'is a stream' --load <(cat p.emp) --code-cache chosen --save next.emp
    starts_warm --load next.emp --code-cache chosen
}

one_program_does_not_crowd_out_another() {
    train
    local i
    for ((i = 0; i < 18; i++)); do
        tiered --save other.emp phases.bc unchanging
    done
    same "$(count_files)" 17
    starts_warm --load p.emp
}

the_least_recently_used_files_go() {
    train
    touch -d '3 days ago' "$cache"/*
    touch -d '4 days ago' "$cache/notes" "$cache/.em-0123456789abcdef.tmp"
    local i
    for ((i = 1; i <= 130; i++)); do
        printf '%s/%032x.emcode\0' "$cache" "$i"
    done | xargs -0 touch -d '2 days ago'
    starts_warm --load p.emp
    tiered --save other.emp phases.bc unchanging
    same "$(count_files)" 129
    test -e "$cache/notes"
    starts_warm --load p.emp

    local large
    printf -v large '%s/%032x.emcode' "$cache" 0
    truncate -s 256M "$large" && touch -d yesterday "$large"
    tiered --save other.emp phases.bc unchanging
    same "$(count_files)" 4
    fails test -e "$large"
}

cached_code_has_its_source_lines() {
    need gdb
    bitcode promotion -g
    train --module gdb
    gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' \
        -ex 'set breakpoint pending on' -ex 'break note_place' -ex run -ex backtrace \
        --args em-run --module "$settle" -l "$settle" --log --module gdb --load p.emp promotion.bc \
        >log 2>&1 || true
    ! grep 'ptrace: Operation not permitted' log || return 77
    has log '^em: cache: restored'
    has log '^#1 .* apply \(\) at .*promotion.c:20$'
}

fresh the_first_call_runs_optimised_code
fresh a_warm_run_compiles_nothing_for_a_first_call
fresh cached_code_knows_the_targets_that_it_was_compiled_for
fresh a_cached_guard_that_keeps_missing_is_replaced
fresh cold_code_of_a_cached_function_is_compiled_and_taken_back_in
fresh the_code_follows_the_profile_and_not_its_name
fresh a_profile_from_elsewhere_is_cached_by_its_first_run
fresh one_file_serves_for_loading_and_saving
fresh code_is_handed_on_only_so_often_and_then_profiled_again
fresh one_odd_run_does_not_replace_the_code_of_a_profile
fresh exit_may_interrupt_malloc
fresh exit_may_have_a_small_stack
fresh a_forked_child_caches_nothing
fresh a_run_that_adds_nothing_writes_nothing
fresh a_changed_program_does_not_get_the_old_code
fresh another_build_of_em_run_does_not_get_it
fresh settings_that_change_code_have_their_own
fresh code_that_reports_calls_is_not_cached
fresh a_damaged_file_is_passed_over_and_replaced
fresh a_file_under_another_name_is_refused
fresh a_folder_that_others_can_reach_is_not_used
fresh another_users_folder_is_not_used
fresh the_folder_can_be_chosen
fresh without_a_folder_the_run_is_as_before_and_silent
fresh only_a_run_with_a_profile_touches_the_cache
fresh a_profile_in_a_pipe_is_read_once
fresh one_program_does_not_crowd_out_another
fresh the_least_recently_used_files_go
fresh cached_code_has_its_source_lines
finish
