#!/usr/bin/env bash
# An exception passes through each form of the library, and leaves its manager usable.
. tests/support/script.sh
need "$CXX"

passes_through() {
    "$CXX" -Iinclude tests/project/consumer/thrower.cpp "$@" -pthread -o "$scratch/thrower"
    same "$(LD_LIBRARY_PATH=$BUILD/lib timeout 60 "$scratch/thrower")" "thrown, compiled"
}

check "the static library" passes_through "$BUILD/lib/libem.a"
check "the shared library" passes_through "$BUILD/lib/libem.so"
finish
