#!/usr/bin/env bash
# Runs PostgreSQL's own regression suite with the provider under libem's stress, which compiles
# expressions after a few rows. Usage: regress.sh SOURCE, the unpacked source of the installed server.
set -euo pipefail
suite=$(realpath "$1/src/test/regress")
cd "$(dirname "$0")/../.."
. examples/postgres/server.sh

trap stop_server EXIT
start_server "${BUILD:-build}/lib/postgres/em_jit.so" "em_jit.settings = 'stress=on'" \
    "jit_inline_above_cost = ${INLINE_ABOVE_COST:--1}" "max_prepared_transactions = 2"
cp -r "$suite" "$PGHOST/suite"
cc -shared -fPIC -I"$("$PG_CONFIG" --includedir-server)" -D_GNU_SOURCE "$suite/regress.c" \
    -o "$PGHOST/suite/regress.so"
ln -s "$("$PG_CONFIG" --pkglibdir)"/{autoinc,refint}.so "$PGHOST/suite"
((EUID != 0)) || chown -R nobody "$PGHOST/suite"
as_owner "$("$PG_CONFIG" --pkglibdir)/pgxs/src/test/regress/pg_regress" --bindir= --max-connections=2 \
    --{inputdir,outputdir,dlpath}="$PGHOST/suite" --schedule="$PGHOST/suite/parallel_schedule" ||
    { cat "$PGHOST/suite/regression.diffs" && false; }
