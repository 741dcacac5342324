#!/usr/bin/env bash
# Usage: test_csmith.sh [COUNT [FIRST_SEED]]
# Compares COUNT random programs under --stress with native code, taking the three forms of bitcode
# in turn. A seed whose program runs for long natively is passed over, and does not count.
. tests/support/script.sh
. tests/programs/compare.sh
need csmith /usr/include/csmith

forms=("-O0" "-O2" "-O2 -Xclang -disable-llvm-passes")
shape=(--max-funcs 5)
arguments=()
driver=$PWD/tests/programs/csmith_rounds.h
cd "$scratch" || exit # csmith leaves a file where it runs

# Only the random functions are promoted: the code that sums up the result is much the same in all.
moved_up=0 entered=0 cached=0
for ((seed = ${2:-1}; passed + failed < ${1:-36}; seed++)); do
    read -ra flags <<<"${forms[seed % 3]}"
    csmith --seed "$seed" "${shape[@]}" >random.c || exit
    sed -i -E 's/^static .* func_1\(void\);/__attribute__((noinline)) &/' random.c
    sed -nE 's/^static [^=(]*\b(g_[0-9]+)\b.*/VARIABLE(\1)/p' random.c >variables.h
    "$CLANG" -w -I. -I/usr/include/csmith "${flags[@]}" -emit-llvm -c -x c "$driver" -o random.bc &&
        "$CLANG" random.bc -lm -o native || exit
    observe native 120 ./native
    grep -q '^status 0' native.out || continue
    check "csmith --seed $seed ${shape[*]}, ${flags[*]}" \
        agrees_twice native random.bc --stress --set "stress.seed=$seed, tier.filter=+name=func_*"
    ! compiled ' tier=1' random.bc.err || moved_up=$((moved_up + 1))
    ! compiled ' osr' random.bc.err || entered=$((entered + 1))
    ! restored random.bc.warm.err || cached=$((cached + 1))
done
echo "$((passed + failed)) programs, to seed $((seed - 1)): $moved_up moved up, $entered in a loop"
count=$((passed + failed))
check "most programs moved up" test $((2 * moved_up)) -gt $count
check "some did so in a loop" test $entered -gt 0
check "most that moved up also ran from cached code" test $((2 * cached)) -gt $moved_up
finish
