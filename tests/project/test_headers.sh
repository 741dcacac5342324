#!/usr/bin/env bash
# Each public header stands alone in strict C11 and C++, and the shared library matches them.
. tests/support/script.sh
need "$CXX" "$CLANG"

# compiles HEADER COMPILER FLAGS...
compiles() {
    local llvm=()
    [[ $1 != em/llvm.h ]] || llvm=(-isystem "$(llvm-config-19 --includedir)")
    printf '#include <%s>\n' "$1" "$1" elf.h |
        "${@:2}" -Iinclude "${llvm[@]}" -Wall -Wextra -Wconversion -Wshadow -pedantic -Werror \
            -fsyntax-only -
}

exports_are_the_declared_functions() {
    "$CC" -E -P -Iinclude include/em/em.h | tr '\n' ' ' |
        grep -oP 'visibility\("default"\)\)\)(?:__attribute__\(\(.*?\)\)\)?|[^;(])*?\b\Kem_\w+(?= *[(;[])' |
        sort -u >"$scratch/declared"
    nm -D --defined-only "$BUILD"/lib/libem*.so | grep -oP ' [A-Z] \Kem_\w+' | sort -u >"$scratch/exported"
    [[ -s $scratch/declared ]]
    # A module, and not libem, defines its entry point.
    same "$(comm -23 "$scratch/declared" "$scratch/exported" | grep -v '^em_module_init')" ""
}

static_names_have_the_prefix() {
    same "$(nm -g --defined-only "$BUILD/lib/libem.a" | awk 'NF == 3 {print $3}' |
        grep -vE '^(emi?_|__jit_debug_)')" ""
}

for path in include/em/*.h; do
    header=${path#include/}
    check "$header as C11" compiles "$header" "$CC" -x c -std=c11
    check "$header as C++11" compiles "$header" "$CXX" -x c++ -std=c++11
    check "$header as C++20, with clang" compiles "$header" "$CLANG" -x c++ -std=c++20
done
[[ ! -f include/em/em.h ]] || check "exports" exports_are_the_declared_functions
check "prefixes" static_names_have_the_prefix
finish
