#!/usr/bin/env bash
# The generated pair builds cleanly with nothing else, and works.
. tests/support/script.sh
need "$CXX" "$CLANG"

works_with() {
    cd "$scratch/amalgamation"
    "$1" -std=c11 -Wall -Wextra -Wconversion -Werror -c em.c
    "$CXX" -DVENDORED -I. -x c++ "$OLDPWD/tests/project/consumer/consumer.c" -x none em.o -pthread -lm
    same "$(./a.out)" compiled
}

needs_no_uthash() {
    "$CC" -M "$scratch/amalgamation/em.c" >"$scratch/headers"
    grep -q /string.h "$scratch/headers"
    fails grep -E '/ut(hash|list|array|string)[.]h' "$scratch/headers"
}

check "generates" make -s amalgamation BUILD="$scratch"
check "needs no uthash" needs_no_uthash
check "works with $CC" works_with "$CC"
check "works with $CLANG" works_with "$CLANG"
finish
