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
    "$CC" -E -P -DEM_INLINE=EM_API -Iinclude include/em/em.h | tr '\n' ' ' |
        grep -oP 'visibility\("default"\)\)\)(?:__attribute__\(\(.*?\)\)\)?|[^;(])*?\b\Kem_\w+(?= *[(;[])' |
        sort -u >"$scratch/declared"
    nm -D --defined-only "$BUILD"/lib/libem*.so | grep -oP ' [A-Z] \Kem_\w+' | sort -u >"$scratch/exported"
    [[ -s $scratch/declared ]]
    # A module, and not libem, defines its entry point.
    same "$(comm -23 "$scratch/declared" "$scratch/exported" | sed '/^em_module_init/d')" ""
}

static_names_have_the_prefix() {
    same "$(nm -g --defined-only "$BUILD/lib/libem.a" |
        awk 'NF == 3 && $3 !~ /^(emi?_|__jit_debug_|DW\.ref\.)/ {print $3}')" ""
}

# The exported copies of inline functions are made from the headers' own text.
functions_of() {
    nm -D --defined-only "$@" | grep -oP ' T \Kem_\w+' | sort -u |
        comm -23 - <(nm --defined-only "$BUILD/obj/jit_iface/exported.o" | grep -oP ' T \Kem_\w+' | sort)
}

tests_name_every_public_function() {
    same "$(functions_of "$BUILD"/lib/libem*.so |
        comm -23 - <(grep -rhoE '\bem_\w+' tests | sort -u))" ""
}

# These take no lock, allocate nothing and call nobody, so nothing can leave them half done.
the_disturbed_host_makes_every_call() {
    local pure='em_(advise|emit|lane|running|policy|snapshot|status|text)_|em_access_(suppress|resume)'
    pure+='|em_rows_next|em_saved_(rows|\w+_count|access_at|duration_ns|find|runs|site_name|symbol)'
    same "$(functions_of "$BUILD/lib/libem.so" | grep -vE "^($pure)" |
        comm -23 - <(nm -u "$BUILD/obj/tests/support/every_call.o" | grep -oP 'em_\w+' | sort))" ""
}

the_manual_names_every_public_function() {
    same "$(functions_of "$BUILD"/lib/libem*.so |
        comm -23 - <(grep -ohE '\bem_\w+' docs/*.md | sort -u))" ""
}

the_manual_names_every_header_and_limit() {
    local each
    for each in include/em/*.h; do
        grep -qF "${each#include/}" docs/api.md || same "nothing" "$each in docs/api.md"
    done
    while read -r each; do
        grep -qw "$each" docs/limits.md || same "nothing" "$each in docs/limits.md"
    done < <(grep -ohE '\bEM_MAX_\w+' include/em/*.h | sort -u)
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    sed -nE 's/,//g; s/.*\| ([0-9]+) \(`(EM_\w+)`\).*/_Static_assert(\2 == \1, "\2");/p' docs/limits.md |
        grep . | "$CC" -Iinclude -include em/em.h -fsyntax-only -x c -
}

strict=(-Wold-style-cast -Wcast-qual)
for path in include/em/*.h; do
    header=${path#include/}
    check "$header as C11" compiles "$header" "$CC" -x c -std=c11
    check "$header as C++11" compiles "$header" "$CXX" -x c++ -std=c++11 "${strict[@]}" -Wcast-align=strict
    check "$header as C++20, with clang" compiles "$header" "$CLANG" -x c++ -std=c++20 "${strict[@]}" -Wcast-align
done
check "every inline function is exported" fails grep -n 'static inline.*(' include/em/*.h
check "exports" exports_are_the_declared_functions
check "tests" tests_name_every_public_function
check "disturbed calls" the_disturbed_host_makes_every_call
check "the manual's functions" the_manual_names_every_public_function
check "the manual" the_manual_names_every_header_and_limit
check "prefixes" static_names_have_the_prefix
finish
