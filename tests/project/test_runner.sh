#!/usr/bin/env bash
# The test runner counts rightly, and fails on what Criterion's own exit status lets through.
. tests/support/script.sh
unset ASAN_OPTIONS UBSAN_OPTIONS # they would report the leak below, which is meant
need "$CLANG" /usr/include/criterion/criterion.h

runner=$PWD/scripts/run-tests.sh
cd "$scratch" || exit

# closes_with STATUS LINE TEST
closes_with() {
    local output status=0
    output=$(BUILD=$scratch UNBUILT='' EMULATOR='' "$runner" "$3") || status=$?
    same "$status: ${output##*$'\n'}" "$1: $2"
}

# criterion STATUS LINE CASES
criterion() {
    printf '#include <criterion/criterion.h>\n#include <stdlib.h>\n%s\n' "$3" >test_a.c
    "$CLANG" -fsanitize=address test_a.c -Wl,--no-as-needed -lcriterion -o test_a
    closes_with "$1" "$2" test_a.c
}

# script STATUS LINE COMMANDS
script() {
    echo "$3" >test_a.sh
    closes_with "$1" "$2" test_a.sh
}

check "cases are counted" criterion 1 "1 passed, 2 failed, 1 skipped" \
    'Test(a, b) {} Test(a, c) { cr_assert(0); } Test(a, d) { abort(); } Test(a, e) { cr_skip_test(); }'
check "no cases" criterion 1 "0 passed, 1 failed, 0 skipped" ''
check "a leak" criterion 1 "1 passed, 1 failed, 0 skipped" \
    'Test(a, b) { for (int i = 0; i < 9; i++) cr_assert(malloc(9)); }'
check "a script passes" script 0 "1 passed, 0 failed, 0 skipped" 'true'
check "a script skips" script 0 "0 passed, 0 failed, 1 skipped" 'exit 77'
check "a script counts" script 0 "3 passed, 0 failed, 2 skipped" 'echo 3 passed, 0 failed, 2 skipped'
check "the status wins" script 1 "3 passed, 1 failed, 0 skipped" \
    'echo 3 passed, 0 failed, 0 skipped; exit 2'
finish
