#!/usr/bin/env bash
# Builds and installs the latest commit outside this tree, as its users would: everything from the
# source archive and from a git URL, and the core on a machine with no optional package.
. tests/support/script.sh
need git cmake pkg-config groff "$CXX" "$CLANG" ./.git

root=$PWD
consumer=$root/tests/project/consumer
unset BUILD SAN WERROR

# Unoptimised, since compiling is most of this test's time.
build() {
    make -s CC="$CC" CFLAGS=-O0 "$@"
}

# installs TREE PREFIX [VARIABLE=VALUE]: stages with DESTDIR, moves the result into place, and sets
# the tree aside.
installs() {
    (umask 077 && build -C "$1" install PREFIX="$2" DESTDIR="$scratch/stage area" "${@:3}")
    [[ ! -e $2 ]]
    mv "$scratch/stage area$2" "$2"
    same "$(find "$scratch/stage area" ! -type d)" ""
    same "$(find "$2" ! -perm -o+r)" ""
    mv "$1" "$1.aside"
}

from_the_archive() {
    make -s dist BUILD="$scratch/dist"
    tar -C "$scratch" -xf "$scratch"/dist/libem-*.tar.gz --one-top-level=archive --strip-components=1
    installs "$scratch/archive" "$scratch/of-archive"
}

# This em-run uses the shared LLVM, and the archive's has it linked in.
from_git() {
    git clone -q --depth 1 "file://$root" "$scratch/clone"
    installs "$scratch/clone" "$scratch/of git" LLVM_ARCHIVES=
}

# with_prefix PREFIX COMMAND...
with_prefix() {
    prefix=$1
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
    cd "$(mktemp -d -p "$scratch")"
    "${@:2}"
}

# link_with PKG_CONFIG_ARGUMENTS COMMAND...: xargs undoes pkg-config's quoting.
link_with() {
    xargs pkg-config --cflags --libs <<<"$1" | xargs "${@:2}" -Wall -Wextra -Werror
}

links_with_pkg_config() {
    link_with em "$CC" -std=c11 "$consumer/consumer.c" -o c
    link_with em "$CXX" -x c++ "$consumer/consumer.c" -o cpp
    link_with "--static em" "$CC" -static "$consumer/consumer.c" -o static
    same "$(./c; ./cpp; ./static)" $'compiled\ncompiled\ncompiled'
    [[ $(readelf -d c) == *'[libem.so.0]'* ]]
}

links_with_cmake() {
    cmake -S "$consumer" -B "$prefix.cmake" -DCMAKE_PREFIX_PATH="$prefix"
    cd "$prefix.cmake"
    cmake --build .
    same "$(./shared_c; LD_LIBRARY_PATH='' ./static_cpp)" $'compiled\ncompiled'
}

# A failure inside one shared library must reach the other's em_last_error().
links_the_optional_libraries() {
    need "$prefix/lib/libem-llvm.so" "$prefix/lib/libem-jemalloc.so"
    "$CLANG" -emit-llvm -c -x c - -o answer.bc <<<'int answer(void) { return 42; }'
    link_with "em-llvm em-jemalloc" "$CC" -std=c11 "$consumer/optional.c" -o optional
    same "$(./optional answer.bc)" 42
    [[ $(./optional absent.bc) == *absent.bc* ]]
    same "$(LD_LIBRARY_PATH='' "$prefix.cmake/optional_static" answer.bc)" 42
}

loads_with_dlopen() {
    link_with em "$CC" -shared -fPIC "$consumer/consumer.c" -o shared.so
    "$CC" -shared -fPIC -I"$prefix/include" "$consumer/consumer.c" "$prefix/lib/libem.a" -lm -o static.so
    "$CC" "$consumer/loader.c" -o loader
    same "$(./loader ./shared.so ./static.so ./shared.so)" $'compiled\ncompiled\ncompiled'
}

runs_a_program() {
    need "$prefix/bin/em-run" "$prefix/bin/em-prof"
    unset LD_LIBRARY_PATH
    "$CLANG" -O2 -emit-llvm -c "$root/tests/programs/varargs.c" -o program.bc
    "$CLANG" program.bc -o native
    same "$("$prefix/bin/em-run" --save profile program.bc)" "$(./native)"
    [[ $("$prefix/bin/em-prof" methods profile) == *twice* ]]
}

has_man_pages() {
    local tool page
    need "$prefix/bin"
    for tool in "$prefix"/bin/*; do
        page=$prefix/share/man/man1/${tool##*/}.1
        same "$(groff -man -ww -z "$page" 2>&1)" ""
        [[ $(groff -man -Tascii -P-cbu "$page") == *NAME*SYNOPSIS*DESCRIPTION*--version* ]]
    done
}

uninstalls() {
    build -C "$scratch/clone.aside" uninstall PREFIX="$scratch/of git"
    same "$(find "$scratch/of git" ! -type d)" ""
}

# Each optional header is hidden behind one that fails, and llvm-config behind a name that is not there.
builds_with_nothing_optional() {
    local header
    for header in jemalloc/jemalloc.h jansson.h zlib.h protobuf-c/protobuf-c.h criterion/types.h; do
        install -D <(echo '#error absent') "$scratch/hidden/$header"
    done
    cd "$scratch/archive.aside"
    # The core's objects are those of the full build.
    rm -rf build/bin build/lib
    local absent=(CPPFLAGS="-I$scratch/hidden" LLVM_CONFIG=llvm-config-absent CLANG=clang-absent)
    build "${absent[@]}"
    same "$(cd build/lib && echo libem*.a)" libem.a
    [[ ! -e build/bin/em-run && ! -e build/bin/em-prof ]]
    same "$(readelf -d build/lib/libem.so | grep NEEDED | sed -E '/lib[cm]\.so|ld-linux/d')" ""
    build "${absent[@]}" install DESTDIR="$scratch/core"
    same "$(find "$scratch/core" -name '*llvm*' -o -name '*jemalloc*' -o -name '*.1')" ""
    with_prefix "$scratch/core/usr/local" links_with_cmake
}

for source in archive git; do
    if [[ $source == archive ]]; then
        check "install from the archive" from_the_archive
        place=$scratch/of-archive
    else
        check "install from git" from_git
        place="$scratch/of git"
    fi
    for use in links_with_pkg_config links_with_cmake runs_a_program; do
        check "$use, from $source" with_prefix "$place" $use
    done
done
check "optional libraries" with_prefix "$place" links_the_optional_libraries
check "dlopen" with_prefix "$place" loads_with_dlopen
check "man pages" with_prefix "$place" has_man_pages
check "uninstall" uninstalls
check "no optional packages" builds_with_nothing_optional
finish
