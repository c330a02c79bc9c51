# shellcheck shell=bash
# Makes bare Debian roots, and runs commands in them. It needs $work and $cgroup, two empty folders.
: "${work:?}" "${cgroup:?}"

quietly() {
  local log
  log=$(mktemp -p "$work")
  "$@" >"$log" 2>&1 || { tail -50 "$log" >&2 && return 1; }
}

# make_root RELEASE: leaves it in $work/RELEASE, with a user named worker.
make_root() {
  local root=$work/$1
  quietly eatmydata debootstrap --variant=minbase "$1" "$root"
  echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/quick"
  chroot "$root" useradd --create-home worker
}

# online ROOT COMMAND...: with the host's network, and the certificates that the host trusts.
online() {
  cp /etc/ssl/certs/ca-certificates.crt "$1/opt/host.crt"
  cp /etc/hosts /etc/resolv.conf "$1/etc/"
  # shellcheck disable=SC2016
  unshare --mount --pid --kill-child sh -ec 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"' \
    "$1" env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive NODE_EXTRA_CA_CERTS=/opt/host.crt "${@:2}"
}

add_packages() {
  quietly online "$1" apt-get install -qy --no-install-recommends "${@:2}"
}

# contained ROOT ARGUMENT...
# With no network, and in private mount, PID and cgroup namespaces: it sees only our cgroup.
contained() (
  echo "$BASHPID" >"$(mktemp -d "$cgroup/XXXXXX" | tee "$work/cgroup")/cgroup.procs"
  chmod 755 "$(<"$work/cgroup")"
  # shellcheck disable=SC2016
  exec unshare --mount --cgroup --pid --kill-child --mount-proc sh -ec '
    mount --bind "$0" /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    exec "$@"' "$(<"$work/cgroup")" \
    timeout -k 10 300 systemd-nspawn --quiet --directory="$1" --register=no --keep-unit \
    --private-network --link-journal=no --resolv-conf=off --console=pipe \
    --capability=CAP_PERFMON,CAP_BPF,CAP_CHECKPOINT_RESTORE,CAP_SYSLOG,CAP_IPC_LOCK \
    --system-call-filter='perf_event_open bpf' "${@:2}" </dev/null
)
