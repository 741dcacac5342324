#!/usr/bin/env bash
# The text, as size(1) counts it, that examples/minimal.c gains by linking libem.a and not libem.so.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh

lib=${BUILD:-build}/lib
program=$(mktemp)
trap 'rm -f "$program"' EXIT

text_bytes() {
    "${CC:-cc}" -O2 -Iinclude examples/minimal.c "$@" -lm -o "$program"
    size "$program" | awk 'NR == 2 {print $1}'
}

own=$(text_bytes "$lib/libem.so")
for flag in '' -Wl,--gc-sections; do
    whole=$(text_bytes "$lib/libem.a" $flag)
    table_row Size "a host that only tiers${flag:+, with --gc-sections}" KB "($whole - $own) / 1000" \
        - '' 'at most 160' 'ours <= 160'
done
