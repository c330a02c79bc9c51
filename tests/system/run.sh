#!/bin/bash
# Tests the packages: first in a bare Debian root, and then under a real systemd that is booted there.
# Usage, as root, from the checkout: run.sh PACKAGES_FOLDER. Closes with "N passed, N failed".
set -euo pipefail
work=$(mktemp -d)
root=$work/root
stage=$root/opt/check
cgroup=$(mktemp -d "$(findmnt -n -t cgroup2 -o TARGET | head -1)/stepscope-test.XXXXXX")
trap 'find "$cgroup" -depth -type d -delete; rm -rf --one-file-system "$work"' EXIT
chmod 755 "$cgroup"
umask 022

quietly() {
  "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
}

add_packages() {
  quietly chroot "$root" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends \
    -o DPkg::Options::=--force-unsafe-io "$@"
}

# With no network, and in private mount, PID and cgroup namespaces: it sees only our cgroup.
contained() (
  echo "$BASHPID" >"$(mktemp -d "$cgroup/XXXXXX" | tee "$work/cgroup")/cgroup.procs"
  chmod 755 "$(<"$work/cgroup")"
  # shellcheck disable=SC2016
  exec unshare --mount --cgroup --pid --kill-child --mount-proc sh -ec '
    mount --bind "$0" /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    exec "$@"' "$(<"$work/cgroup")" \
    timeout -k 10 300 systemd-nspawn --quiet --directory="$root" --register=no --keep-unit \
    --private-network --link-journal=no --resolv-conf=off --console=pipe \
    --capability=CAP_PERFMON,CAP_BPF,CAP_CHECKPOINT_RESTORE,CAP_SYSLOG,CAP_IPC_LOCK \
    --system-call-filter='perf_event_open bpf' "$@" </dev/null
)

# The booted system has no browser. When its test asks, ours is run in its network.
browse_on_request() {
  until [[ -e $stage/browse || -e $stage/over || ! -d $stage ]]; do sleep 0.2; done
  [[ -e $stage/browse ]] || return 0
  local init
  init=$(find "$(<"$work/cgroup")" -path '*/init.scope/cgroup.procs' -exec head -1 {} +)
  nsenter --net --target "$init" node tests/system/browse.js >"$stage/browsing" 2>&1 || true
  mv "$stage/browsing" "$stage/browsed"
}

echo "Making a bare Debian root" >&2
quietly debootstrap --variant=minbase bookworm "$root"
mkdir -p "$stage"
cp "$1"/stepscope*.deb tests/system/*.sh tests/workloads/{compare,pipelines,python_shapes,python_steps}.py \
  bazel-bin/tests/workloads/native_steps "$stage"
objcopy --only-keep-debug "$stage/native_steps" "$stage/stripped.debug"
objcopy --strip-all --add-gnu-debuglink="$stage/stripped.debug" "$stage/native_steps" "$stage/stripped"
mapfile -t packages < <(cd "$root" && printf '/%s\n' opt/check/*.deb)
add_packages "${packages[@]}"
contained --as-pid2 bash /opt/check/bare.sh || true

echo "Booting systemd in it" >&2
add_packages systemd dbus python3 bash-completion man-db
quietly chroot "$root" dpkg --purge stepscope stepscope-orchestrator
cat >"$root/etc/systemd/system/check.service" <<'EOT'
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
Requires=dbus.service
After=dbus.service
[Service]
Type=exec
ExecStart=/bin/bash /opt/check/booted.sh
StandardOutput=append:/opt/check/log
EOT
browse_on_request &
contained --boot -- --unit=check.service --show-status=no >"$work/log" 2>&1 || cat "$work/log"
touch "$stage/over"
wait
cat "$stage/log"

passed=$(grep -c '^passed' "$stage/results" || true)
failed=$(($(cat tests/system/{bare,booted}.sh | grep -c '^test_.*() {$') - passed))
echo "$passed passed, $failed failed"
((failed == 0))
