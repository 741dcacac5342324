#!/usr/bin/env bash
# Usage: test_csmith.sh [COUNT [FIRST_SEED]]
# Compares COUNT random programs under --stress with native code, taking the three forms of bitcode
# in turn. A seed whose program runs for long natively is passed over, and does not count.
. tests/support/script.sh
. tests/programs/compare.sh
need "$BUILD/bin/em-run" "$CLANG" csmith /usr/include/csmith

forms=("-O0" "-O2" "-O2 -Xclang -disable-llvm-passes")
arguments=()
cd "$scratch" || exit # csmith leaves a file where it runs

for ((seed = ${2:-1}; passed + failed < ${1:-30}; seed++)); do
    read -ra flags <<<"${forms[seed % 3]}"
    csmith --seed "$seed" --max-funcs 6 >random.c &&
        "$CLANG" -w -I/usr/include/csmith "${flags[@]}" -emit-llvm -c random.c -o random.bc &&
        "$CLANG" random.bc -lm -o native || exit
    # The limit is on CPU time, so that a busy machine chooses the same seeds.
    observe native 120 prlimit --cpu=1 --core=0 ./native
    grep -q '^status 0' native.out || continue
    check "csmith --seed $seed --max-funcs 6, ${flags[*]}" agrees native random.bc --stress
done
check "some function moved up" compiled ' tier=[1-9]'
finish
