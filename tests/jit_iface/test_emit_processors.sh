#!/usr/bin/env bash
# The slow paths save registers in a way that depends on the processor, so this emulates several.
. tests/support/script.sh
read -ra emulator <<<"${EMULATOR:-qemu-$(uname -m)}"
need "${emulator[0]}"

# keeps PROCESSOR REGISTERS BYTES
keeps() {
    same "$("${emulator[@]}" -cpu "$1" "$BUILD/tests/jit_iface/plain_emit_run")" \
        "7500 probes kept $2 vector registers of $3 bytes"
}

if [[ ${emulator[0]} == *aarch64 ]]; then
    check "no SVE" keeps cortex-a72 32 16
    check "the narrowest SVE" keeps max,sve-default-vector-length=16 32 16
    check "the widest SVE" keeps max,sve-default-vector-length=256 32 256
else
    check "SSE only" keeps Nehalem 16 16
    check "AVX without AVX2" keeps SandyBridge 16 32
fi
finish
