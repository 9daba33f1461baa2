# hot_row.sh SECONDS: starts PostgreSQL in ./postgres, and has pgbench update one row from 8 clients.
# It starts the load when it has read a line.
set -e
PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' '\n' | tail -n 1):$PATH
as_postgres="setpriv --reuid=postgres --regid=postgres --clear-groups"
export PGHOST=$PWD/postgres PGDATABASE=postgres
install -d -o postgres postgres
$as_postgres initdb --no-sync -A trust -D postgres >/dev/null
$as_postgres postgres -D postgres -k "$PGHOST" -h '' 2>/dev/null &
until $as_postgres pg_isready -q; do sleep 0.05; done
$as_postgres psql -qc 'create table counter as select 0 as hits'
echo 'update counter set hits = hits + 1;' >postgres/update.sql
echo "$! ready"
read -r line
$as_postgres pgbench -n -c 8 -T "$1" -f postgres/update.sql >/dev/null
echo done
read -r line || true
kill -INT $!
wait
