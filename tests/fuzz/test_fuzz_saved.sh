#!/usr/bin/env bash
# A short, seeded run of the fuzzer. `make fuzz` runs it for longer.
. tests/support/script.sh

need "$CLANG"
need "$("$CLANG" -print-resource-dir)/lib/linux/libclang_rt.fuzzer-$(uname -m).a"

check "the reader of saved profiles withstands fuzzing" \
    make -s fuzz BUILD="$BUILD" CLANG="$CLANG" FUZZ_SECONDS=5 FUZZ_FLAGS=-seed=1
finish
