#!/usr/bin/env bash
# What the dynamic loader, and those who ask it, know of a program under em-run.
. tests/support/script.sh
. tests/em-run/common.sh

# program NAME SOURCE [FLAG]...
program() {
    "$CLANG" -w -D_GNU_SOURCE "${@:3}" -emit-llvm -c -x c - -o "$1.bc" <<<"$2"
}

a_first_call_needs_no_xsave() {
    command -v qemu-x86_64 >/dev/null && [[ -z ${SAN:-} ]] || {
        echo "it needs qemu-x86_64, and no sanitiser"
        return 77
    }
    program old 'double half(double x) {return x / 2;} int main(void) {return half(84);}'
    exits 42 qemu-x86_64 -cpu Nehalem "$BUILD/bin/em-run" old.bc
}

run a_first_call_needs_no_xsave
finish
