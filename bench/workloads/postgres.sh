# postgres.sh TRANSACTIONS: starts a server in ./postgres, runs pgbench with two clients, and stops it.
set -e
PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' '\n' | tail -n 1):$PATH
as_postgres="setpriv --reuid=postgres --regid=postgres --clear-groups"
export PGHOST=$PWD/postgres PGDATABASE=postgres
if [ ! -d postgres ]; then
    install -d -o postgres postgres
    $as_postgres initdb --no-sync -A trust -D postgres
fi
$as_postgres postgres -F -D postgres -k "$PGHOST" -h '' &
until $as_postgres pg_isready; do sleep 0.05; done
$as_postgres pgbench -i -q
$as_postgres pgbench -c 2 -t "$1"
kill -INT $!
wait
