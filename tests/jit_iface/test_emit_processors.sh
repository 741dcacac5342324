#!/usr/bin/env bash
# The slow paths save registers in a way that depends on the processor, so this emulates older ones.
. tests/support/script.sh
need qemu-x86_64
[[ $(uname -m) == x86_64 ]] || { echo "skipped: not an x86-64 machine" && exit 77; }

keeps() {
    same "$(qemu-x86_64 -cpu "$1" "$BUILD/tests/jit_iface/plain_emit_run" 2>"$scratch/warnings")" \
        "6000 probes kept 16 vector registers of $2 bytes"
}

check "SSE only" keeps Nehalem 16
check "AVX without AVX2" keeps SandyBridge 32
finish
