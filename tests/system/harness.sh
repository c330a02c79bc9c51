# shellcheck shell=bash
# What bare.sh and booted.sh share. Each defines functions named test_*, which run in their order.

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
