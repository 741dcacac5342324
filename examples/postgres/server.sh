# shellcheck shell=bash
# A throwaway server with the provider, for the tests and the benchmark. It listens only on a socket
# in its own folder. PostgreSQL refuses to run as root, so root's server runs as `nobody`.

: "${PG_CONFIG:=/usr/lib/postgresql/15/bin/pg_config}"

as_owner() {
    if ((EUID == 0)); then
        (cd "$PGHOST" && setpriv --reuid nobody --regid nogroup --clear-groups "$@")
    else
        "$@"
    fi
}

# start_server PROVIDER.so [SETTING]...: makes a folder, and points psql at it.
start_server() {
    PATH=$("$PG_CONFIG" --bindir):$PATH
    PGHOST=$(mktemp -d)
    export PGHOST PGPORT=5432 PGUSER=em PGDATABASE=postgres
    cp "$1" "$PGHOST/em_jit.so"
    ((EUID != 0)) || chown -R nobody "$PGHOST"
    # jit_provider is a path from the server's library folder, without the suffix.
    provider=$(realpath --relative-to="$("$PG_CONFIG" --pkglibdir)" "$PGHOST")/em_jit
    as_owner initdb --no-sync --auth=trust --locale=C --encoding=UTF8 -U em "$PGHOST/data" >/dev/null
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "fsync = off" \
        "jit_provider = '$provider'" "jit_above_cost = 0" "${@:2}" >>"$PGHOST/data/postgresql.conf"
    as_owner pg_ctl start --silent -D "$PGHOST/data" -l "$PGHOST/log"
}

stop_server() {
    as_owner pg_ctl stop --silent -D "$PGHOST/data" -m immediate
    rm -rf "$PGHOST"
}

# Runs the SQL on standard input in a new session, with those settings.
# sql [NAME=VALUE]...
sql() {
    PGOPTIONS="${*/#/-c }" psql --no-psqlrc --quiet --no-align --tuples-only
}
