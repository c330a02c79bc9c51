# shellcheck shell=bash
# What the scripts that run in a root share. Each defines functions named test_*, which run in their order.

# Polls for up to a minute, which a healthy test never needs.
eventually() {
  for _ in $(seq 600); do
    "$@" &>/dev/null && return
    sleep 0.1
  done
  "$@"
}

# says TEXT COMMAND...: the command's output has the text, whatever its exit status.
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "expected '$1' in: $output" && return 1; }
}

refused() {
  if "${@:2}" &>/dev/null; then return 1; fi
  says "$@"
}

as_worker() { setpriv --reuid worker --regid worker --init-groups --reset-env "$@"; }

# profiles_the_main_job STEPSCOPE JOB...: a user attaches with no flags to a job of their own. Its
# record, of a line for each step, says how many steps there can have been.
profiles_the_main_job() {
  local record report began ended steps
  record=$(mktemp)
  setpriv --reuid worker --regid worker --init-groups --reset-env "${@:2}" 100000 >"$record" &
  eventually test -s "$record"
  began=$(wc -l <"$record")
  report=$(as_worker "$1" attach $! --duration 5s 2>&1)
  ended=$(wc -l <"$record")
  kill $!
  echo "$report"
  [[ $report =~ Every\ 10th\ step.*save_checkpoint ]]
  steps=$(grep -oPm1 '\d+(?= iterations)' <<<"$report")
  ((steps <= ended - began + 2 && steps > (ended - began) * 3 / 4))
}

# A bare root has no curl.
http_get() {
  exec 3<>/dev/tcp/127.0.0.1/7411
  printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3
  sed '1,/^\r$/d' <&3
}

run_tests() {
  local name output
  mapfile -t names < <(sed -n 's/^\(test_.*\)() {$/\1/p' "$0")
  for name in "${names[@]}"; do
    output=$(mktemp)
    (
      set -euxo pipefail
      "$name"
    ) >"$output" 2>&1
    # shellcheck disable=SC2181  # A condition would turn off set -e in the test.
    if (($? == 0)); then
      echo "passed $name" | tee -a /opt/check/results
      grep '^Measured' "$output"
    else
      echo "FAILED $name"
      tail -30 "$output" | cut -c1-400
      ! command -v journalctl >/dev/null || journalctl -u stepscoped -o cat -n 15 --no-pager
    fi
  done
}
