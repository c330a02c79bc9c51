#!/bin/bash
# Runs a throwaway PostgreSQL in the foreground, on a Unix socket alone. SIGINT stops it.
# Usage: postgres.sh FOLDER [OPTION...]
# Its URL is postgresql://stepscope@/postgres?host=FOLDER
set -euo pipefail
folder=$1
shift
bin=$(find /usr/lib/postgresql -maxdepth 2 -name bin 2>/dev/null | sort -V | tail -1)
[[ -x $bin/postgres ]] || { echo "postgres.sh: there is no server; install postgresql" >&2 && exit 1; }
as_owner=(setpriv --pdeathsig QUIT)
[[ -d $folder ]] || mkdir -m 700 "$folder"
if ((EUID == 0)); then
  # PostgreSQL refuses root.
  chown nobody "$folder"
  as_owner+=(--reuid nobody --regid nogroup --clear-groups)
fi
cd /
[[ -e $folder/data/PG_VERSION ]] ||
  "${as_owner[@]}" "$bin/initdb" -D "$folder/data" -U stepscope -A trust -E UTF8 --locale C --no-sync >/dev/null
exec "${as_owner[@]}" "$bin/postgres" -D "$folder/data" -k "$folder" -c listen_addresses= "$@"
