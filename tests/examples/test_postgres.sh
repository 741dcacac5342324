#!/usr/bin/env bash
# The PostgreSQL provider gives the rows that the interpreter does, in a server of the test's own.
. tests/support/script.sh
. examples/postgres/server.sh
need "$PG_CONFIG" "$BUILD/lib/postgres/em_jit.so"
need "$("$PG_CONFIG" --bindir)/initdb"

trap 'stop_server; rm -rf "$scratch"' EXIT
start_server "$BUILD/lib/postgres/em_jit.so"
sql <<<"CREATE TABLE facts AS SELECT a, a * 7919 % 1000 AS b, nullif(a::text, '5') AS t
        FROM generate_series(1, 3000) a; ANALYZE facts;"

# Inlining only makes the tests slow.
eager=(em_jit.settings=threshold.entry=100 jit_inline_above_cost=-1)

agrees() {
    sql jit=off <tests/examples/postgres/queries.sql >"$scratch/wanted" 2>&1
    same "$(grep -c ERROR "$scratch/wanted")" 2
    sql "$@" <tests/examples/postgres/queries.sql 2>&1 | diff "$scratch/wanted" -
}

# compiles YES_OR_NO SETTING...
compiles() {
    local plan found=no
    plan=$(sql "${@:2}" <<<"EXPLAIN (ANALYZE, VERBOSE) SELECT sum(a * b) FROM facts WHERE b > 1")
    [[ $plan != *JIT:*Functions* ]] || found=yes
    same "$found" "$1"
}

refuses_a_bad_setting() {
    sql em_jit.settings=stres=on <<<"SELECT sum(a + 1) FROM facts" 2>"$scratch/said"
    grep "em_jit cannot start: .*the nearest is 'stress'" "$scratch/said"
}

# Prints a session's private memory, in kB, after so many queries, half of which fail.
memory_after() {
    sql em_jit.settings=threshold.entry=1e9 <<SQL
DO \$\$ BEGIN FOR i IN 1..$1 LOOP
    BEGIN PERFORM sum(1 / (a - 400 - i % 2 * 9999)) FROM (SELECT a FROM facts LIMIT 400) first;
    EXCEPTION WHEN division_by_zero THEN END;
    COMMIT;
END LOOP; END \$\$;
SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)');
SQL
}

# A method that stayed would take over 200 bytes, so 2 MB in all.
memory_stays_flat() {
    local few many
    few=$(memory_after 100) many=$(memory_after 10000)
    ((many < few + 512)) || same "$many kB" "about $few kB"
}

check "rows by default" agrees
check "rows when everything is compiled" agrees "${eager[@]}"
check "rows under stress" agrees em_jit.settings=stress=on jit_inline_above_cost=-1
check "a short query stays in the interpreter" compiles no
check "a hot expression is compiled, with inlining" compiles yes "${eager[0]}"
check "a parallel worker compiles" compiles yes "${eager[@]}" force_parallel_mode=on
check "a bad setting" refuses_a_bad_setting
check "memory" memory_stays_flat
check "no backend crashed" fails grep 'terminated by signal\|leak' "$PGHOST/log"
finish
