# shellcheck shell=bash
# Source this to get a throw-away PostgreSQL server, as root or as an ordinary user.
# It listens only on a Unix socket in a private folder, which SAPWOOD_TEST_POSTGRES then names,
# and it stops when the shell exits. Source it after setting any other EXIT trap: that still runs.

postgres_as_owner() {
    # PostgreSQL refuses to run as root.
    if [ "$(id -u)" = 0 ]; then
        (cd "$postgres_home" && runuser -u nobody -- "$@")
    else
        "$@"
    fi
}

postgres_find() {
    local initdb
    initdb=$(printf '%s\n' "$1"/usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [ -x "$initdb" ] && postgres_bin=$(dirname "$initdb")
}

postgres_install() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo -n)
    if "${sudo[@]}" true 2>/dev/null; then
        "${sudo[@]}" apt-get update -qq &&
            "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
                apt-get install -y -qq --no-install-recommends postgresql >/dev/null &&
            postgres_find ""
    elif command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$postgres_home/env" -c conda-forge --override-channels postgresql &&
            postgres_bin=$postgres_home/env/bin
    else
        echo "Installing PostgreSQL needs root, sudo or micromamba." >&2
        return 1
    fi
}

postgres_stop() {
    if [ -f "$postgres_home/data/postmaster.pid" ]; then
        postgres_as_owner "$postgres_bin/pg_ctl" -D "$postgres_home/data" -s -m immediate stop || true
    fi
    rm -rf "$postgres_home"
}

postgres_start() {
    # A socket's path is limited to about 100 bytes, so this ignores TMPDIR.
    postgres_home=$(mktemp -d /tmp/sapwood-postgres.XXXXXX) || return
    eval "set -- $(trap -p EXIT)"
    # shellcheck disable=SC2064
    trap "postgres_stop; ${3:-}" EXIT
    postgres_find "" || postgres_install || return
    [ "$(id -u)" != 0 ] || chown nobody "$postgres_home" || return
    postgres_as_owner "$postgres_bin/initdb" -D "$postgres_home/data" \
        -U sapwood -A trust -E UTF8 --no-locale --no-sync >/dev/null || return
    postgres_as_owner "$postgres_bin/pg_ctl" -D "$postgres_home/data" -l "$postgres_home/log" -s -w \
        -o "-k $postgres_home -p 5432 -c listen_addresses= -c fsync=off -c jit=off" start ||
        { cat "$postgres_home/log" >&2; return 1; }
    export SAPWOOD_TEST_POSTGRES="host=$postgres_home port=5432 user=sapwood dbname=postgres"
}

[ -n "${SAPWOOD_TEST_POSTGRES:-}" ] || postgres_start
