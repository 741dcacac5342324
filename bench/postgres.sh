#!/usr/bin/env bash
# A mixed set of queries in PostgreSQL 15, under examples/postgres with no settings. Beside it are
# jit=off, the stock JIT with its default cost limits, and the same provider as a plain counter, at
# whichever of three thresholds is best for the whole set. Each query runs in a new session, with its
# tables in memory and the server's default parallelism, so it pays for loading LLVM if it compiles.
# The ways alternate, and each time is the median of $ROUNDS.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh
. examples/postgres/server.sh

: "${BUILD:=build}" "${ROUNDS:=3}"
make -s BUILD="$BUILD" "$BUILD/lib/postgres/em_jit.so" >&2
trap stop_server EXIT
start_server "$BUILD/lib/postgres/em_jit.so" "shared_buffers = 2GB" "wal_level = minimal" \
    "max_wal_senders = 0"
sql <bench/postgres/data.sql

# jit_provider is fixed when a server starts. Filling its buffers spares whichever way goes first.
use_provider() {
    as_owner pg_ctl restart --silent -D "$PGHOST/data" -l "$PGHOST/log" -o "-c jit_provider=$1"
    sql <<<"SELECT pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 'i')" >/dev/null
}

# time_set WAY [SETTING]...: adds "WAY|QUERY|MILLISECONDS" to the log for each query.
time_set() {
    local name query
    while IFS='|' read -r name query; do
        echo "$1|$name|$(printf '\\timing on\n%s\n' "$query" | sql "${@:2}" | awk '/^Time:/ {print $2}')"
    done <bench/postgres/queries.txt >>"$PGHOST/times"
}

thresholds=(100000 1000000 10000000)
for ((round = 0; round < ROUNDS; round++)); do
    use_provider llvmjit
    time_set stock jit_above_cost=100000
    use_provider "$provider"
    time_set off jit=off
    time_set libem
    for threshold in "${thresholds[@]}"; do
        time_set "$threshold" "em_jit.settings=threshold.entry=$threshold,size.exponent=0,decay=0"
    done
done

# median_of WAY QUERY
median_of() {
    awk -F'|' -v way="$1" -v name="$2" '$1 == way && $2 == name {print $3}' "$PGHOST/times" | middle
}

total_of() {
    cut -d'|' -f1 bench/postgres/queries.txt | while read -r name; do median_of "$1" "$name"; done |
        awk '{sum += $1} END {print sum}'
}

while IFS='|' read -r name _; do
    ours=$(median_of libem "$name")
    table_row PostgreSQL "$name" ms "$ours" jit=off "$(median_of off "$name")" "within 1.35x" \
        'ours <= 1.35 * peer'
    table_row PostgreSQL "$name" ms "$ours" "stock JIT" "$(median_of stock "$name")" "within 1.35x" \
        'ours <= 1.35 * peer'
done <bench/postgres/queries.txt

ours=$(total_of libem)
read -r counted best < <(for threshold in "${thresholds[@]}"; do
    echo "$(total_of "$threshold") $threshold"
done | sort -g)
table_row PostgreSQL "the whole set" ms "$ours" jit=off "$(total_of off)" faster 'ours < peer'
table_row PostgreSQL "the whole set" ms "$ours" "stock JIT" "$(total_of stock)" 2x '2 * ours <= peer'
table_row PostgreSQL "the whole set" ms "$ours" "a counter at its best threshold, $best" "$counted"
