#!/bin/bash
# Tests the packages in bare roots of Debian 11, 12 and 13, and under a real systemd that is booted in one.
# Usage, as root, from the checkout: run.sh PACKAGES_FOLDER. Closes with "N passed, N failed".
set -euo pipefail
packages=$1
work=$(mktemp -d)
cgroup=$(mktemp -d "$(findmnt -n -t cgroup2 -o TARGET | head -1)/stepscope-test.XXXXXX")
trap 'wait; find "$cgroup" -depth -type d -delete; rm -rf --one-file-system "$work"' EXIT
chmod 755 "$cgroup"
umask 022
# shellcheck source=tests/system/roots.sh
source tests/system/roots.sh
expected=0

prepare() {
  local stage=$work/$1/opt/check
  make_root "$1"
  mkdir -p "$stage"
  cp "$packages"/stepscope*.{deb,tar.gz,whl} tests/system/*.sh bazel-bin/tests/workloads/native_steps{,_static} \
    tests/workloads/{compare,pipelines,profiled_block,python_shapes,python_steps}.py "$stage"
  chmod -R a+rX "$stage"
  touch "$stage/results"
}

expect_tests_of() {
  expected=$((expected + $(grep -c '^test_.*() {$' "tests/system/$1")))
}

# check RELEASE SCRIPT [ARGUMENT]
check() {
  echo "In $1: ${*:2}, after $SECONDS s"
  expect_tests_of "$2"
  contained "$work/$1" --as-pid2 bash "/opt/check/$2" "${@:3}" || true
}

add_debs() {
  local debs
  mapfile -t debs < <(cd "$work/$1" && printf '/%s\n' opt/check/*.deb)
  add_packages "$work/$1" "${debs[@]}"
}

# The booted system has no browser. When its test asks, ours is run in its network.
browse_on_request() {
  local stage=$1 init
  until [[ -e $stage/browse || -e $stage/over || ! -d $stage ]]; do sleep 0.2; done
  [[ -e $stage/browse ]] || return 0
  init=$(find "$(<"$work/cgroup")" -path '*/init.scope/cgroup.procs' -exec head -1 {} +)
  nsenter --net --target "$init" node tests/system/browse.js >"$stage/browsing" 2>&1 || true
  mv "$stage/browsing" "$stage/browsed"
}

check_booted() {
  local root=$work/bookworm stage=$work/bookworm/opt/check
  echo "In bookworm: booted.sh, after $SECONDS s"
  expect_tests_of booted.sh
  objcopy --only-keep-debug "$stage/native_steps" "$stage/stripped.debug"
  objcopy --strip-all --add-gnu-debuglink="$stage/stripped.debug" "$stage/native_steps" "$stage/stripped"
  add_packages "$root" systemd dbus python3 bash-completion man-db
  quietly chroot "$root" dpkg --purge stepscope stepscope-orchestrator
  : >"$root/etc/hosts"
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
  browse_on_request "$stage" &
  quietly contained "$root" --boot -- --unit=check.service --show-status=no || true
  touch "$stage/over"
  wait $!
  cat "$stage/log"
}

# Root installs the compilers, and then a user has pip build the checkout's files as they are now.
build_from_git() {
  local root=$work/trixie
  local git=(git --git-dir "$root/home/worker/stepscope.git" -c user.name=test -c user.email=test@test.invalid)
  "${git[@]}" init --quiet --bare
  "${git[@]}" --work-tree . add --all
  "${git[@]}" --work-tree . commit --quiet --message Everything
  chroot "$root" chown -R worker: /home/worker
  install dev "$root/opt/dev"
  quietly online "$root" /opt/dev install bundle
  quietly online "$root" setpriv --reuid worker --regid worker --init-groups env HOME=/home/worker sh -ec \
    'cd; python3 -m venv built; built/bin/pip install git+file:///home/worker/stepscope.git'
}

echo "Making bare Debian roots"
making=()
for release in bullseye bookworm trixie; do
  prepare "$release" &
  making+=($!)
done
for one in "${making[@]}"; do wait "$one"; done

check bullseye tarball.sh
check trixie tarball.sh
for release in bookworm trixie; do
  add_debs "$release"
  check "$release" bare.sh
done
check_booted

quietly chroot "$work/trixie" dpkg --purge stepscope stepscope-orchestrator
add_packages "$work/bullseye" python3-venv
# shellcheck disable=SC2016
quietly contained "$work/bullseye" --as-pid2 --user worker sh -ec \
  'cd; python3 -m venv unpacked; unpacked/bin/pip install --no-index /opt/check/*.whl'
check bullseye wheel.sh unpacked
echo "Building from a git URL in trixie, after $SECONDS s"
add_packages "$work/trixie" git python3-venv
build_from_git
check trixie wheel.sh built

passed=$(cat "$work"/*/opt/check/results | grep -c '^passed' || true)
echo "$passed passed, $((expected - passed)) failed"
((passed == expected))
