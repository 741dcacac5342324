#!/usr/bin/env bash
# Builds Lua, SQLite, bzip2 and zstd with their own makefiles, from the upstream archives that Debian
# carries. In $BUILD/applications, NAME is native code, NAME.bc is bitcode for em-run, and NAME.source
# is the untouched source. What is there already is kept.
set -euo pipefail
shopt -s inherit_errexit

: "${BUILD:=build}" "${CLANG:=clang-19}"
mkdir -p "$BUILD/applications"
cd "$BUILD/applications"
declare -A packages=([lua]=lua5.4 [sqlite]=sqlite3 [bzip2]=bzip2 [zstd]=libzstd)
export LC_ALL=C MAKEFLAGS
MAKEFLAGS=-j${JOBS:-$(nproc)}

# The machine's own Debian sources, as deb-src lines in a private list. Nothing needs root.
private_apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$PWD/apt/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" "$@"
}

fetch() {
    mkdir -p apt/lists/partial
    # shellcheck disable=SC2016 # apt-get expands these
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Identifier: Packages' 'Label: Debian' | sort -u >apt/sources.list
    [[ -s apt/sources.list ]] || { echo "apt lists no Debian source; run apt-get update" && false; }
    private_apt update
    private_apt source --download-only --tar-only "${packages[$1]}"
    local archive=("${packages[$1]}"_*.orig.tar.?z)
    tar -xf "${archive[0]}" --one-top-level="$1.unpacking" --strip-components=1 --no-same-owner
    rm "${packages[$1]}"_*
    mv "$1.unpacking" "$1.source"
}

# Each is given the compiler, and leaves the program in ./program.
make_lua() {
    make -C src lua CC="$1" SYSCFLAGS=-DLUA_USE_LINUX AR='llvm-ar-19 rc' RANLIB=llvm-ranlib-19
    mv src/lua program
}

# configure runs the programs that it compiles, so it gets the plain compiler.
make_sqlite() {
    ./configure CC="$CLANG" CFLAGS=-O2 --disable-tcl --disable-readline --disable-shared
    make sqlite3 CC="$1"
    mv sqlite3 program
}

make_bzip2() {
    make bzip2 CC="$1" AR=llvm-ar-19 RANLIB=llvm-ranlib-19
    mv bzip2 program
}

# Bitcode cannot hold zstd's one assembly file.
make_zstd() {
    make -C programs zstd-release CC="$1" ZSTD_NO_ASM=1 HAVE_ZLIB=0 HAVE_LZMA=0 HAVE_LZ4=0
    mv programs/zstd program
}

# build NAME RESULT COMPILER
build() {
    [[ -d $1.source ]] || fetch "$1"
    rm -rf "$2.tree"
    cp -a "$1.source" "$2.tree"
    (cd "$2.tree" && "make_$1" "$3")
    mv "$2.tree/program" "$2"
    rm -r "$2.tree"
}

# provide NAME RESULT COMPILER
provide() {
    [[ ! -e $2 ]] || return 0
    echo "Building $PWD/$2; see $2.log there." >&2
    build "$@" >"$2.log" 2>&1
}

for name in "${!packages[@]}"; do
    provide "$name" "$name" "$CLANG"
    provide "$name" "$name.bc" "$CLANG -flto -Xclang -disable-llvm-passes -Wl,-plugin-opt=emit-llvm"
done

# What the compressors work on.
if [[ ! -e text.zst ]]; then
    cat sqlite.source/{src/*.c,test/*.test} >text
    truncate -s '<16M' text
    ./bzip2 -kf text
    ./zstd -q text
fi
