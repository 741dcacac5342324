#!/usr/bin/env bash
# Runs the examples of README.md and docs/*.md. The blocks of a page run in order, in a folder of
# its own that mirrors the source tree, with the built programs on PATH.
#
#   ```c        a program that is compiled and must exit with 0; with no main, a shared object
#   ```c NAME   the same, and also saved as NAME for the blocks that follow; one that includes such
#               a file is only compiled, and a later `sh run` block links it
#   ```sh run   commands that must all succeed; a plain ```sh block is not run
. tests/support/script.sh
need pkg-config

root=$PWD
export PATH=$BUILD/bin:$PATH LD_LIBRARY_PATH=$BUILD/lib PKG_CONFIG_PATH=$BUILD/lib/pkgconfig

run_c() {
    local libraries=(em) flags part
    if grep -q '^#include "' "$1"; then
        "$CC" -std=gnu11 -Wall -Wextra -Werror -I. -I"$root/include" -fsyntax-only "$1"
        return
    fi
    for part in llvm jemalloc; do
        ! grep -q "<em/$part.h>" "$1" || libraries+=("em-$part")
    done
    need "$BUILD/lib/lib${libraries[-1]}.so"
    read -ra flags < <(pkg-config --static --cflags --libs "${libraries[@]}")
    [[ ${libraries[*]} != *llvm* ]] || flags+=(-isystem "$(llvm-config-19 --includedir)")
    grep -q '\bmain(' "$1" || flags+=(-shared -fPIC)
    "$CC" -std=gnu11 -O1 -Wall -Wextra -Werror "$1" "${flags[@]}" -o "$1.out"
    [[ ${flags[-1]} == -fPIC ]] || "$1.out"
}

run_sh() {
    local tool
    for tool in em-run em-prof 'perf record' 'gdb -'; do
        ! grep -q "$tool" "$1" || need "${tool% *}"
    done
    export PERF_BUILDID_DIR=$scratch/ids DEBUGINFOD_URLS=
    if grep -q '^perf record' "$1" && ! perf record -q -N -e cpu-clock:u -o probe.data true; then
        echo "perf may not record here" && return 77
    elif grep -q '^gdb ' "$1" && ! gdb -nx -batch -ex run true; then
        echo "gdb may not trace here" && return 77
    fi
    bash -e -o pipefail "$1"
}

for page in README.md docs/*.md; do
    [[ -f $page ]] || continue
    folder=$scratch/${page##*/}
    mkdir -p "$folder/blocks"
    ln -s "$root"/{bench,docs,examples,include,tests} "$folder"
    ln -s "$BUILD" "$folder/build"
    while read -r line language name; do
        cd "$folder" || exit
        [[ $language != c || ! $name ]] || cp "blocks/$line.c" "$name"
        check "$page:$line" "run_$language" "blocks/$line.$language" </dev/null
        cd "$root" || exit
    done < <(awk -v blocks="$folder/blocks/" '
        /^```/ && open {open = 0; if (file) {close(file); print found}; file = ""; next}
        /^```/ {open = 1}
        /^```(c( |$)|sh run$)/ {
            file = blocks NR "." substr($1, 4); found = NR " " substr($0, 4); next
        }
        file {print >file}' "$page")
done
((passed + failed + skipped)) || { echo "skipped: the docs have no examples" && exit 77; }
finish
