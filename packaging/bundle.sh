#!/bin/bash
# Makes the tarball and the wheel. Usage: bundle.sh BAZEL_BIN OUTPUT_FOLDER
# launcher.cc describes their layout.
set -euo pipefail
built=$(realpath "$1")
out=$(realpath "$2")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
# shellcheck source=packaging/libraries.sh
source "$here/libraries.sh"

version=$("$built/packaging/programs" --version | cut -d' ' -f2)
name=stepscope-$version-linux-x86_64
root=$work/$name
home=$root/libexec/stepscope
mkdir -p "$root/bin" "$home"/{programs,libraries,glibc,units}

strip -o "$work/launcher" "$built/packaging/launcher"
strip -o "$home/programs/all" "$built/packaging/programs"
strip -o "$home/programs/dump" "$built/tools/cli/stepscope-dump"
for program in stepscope stepscoped stepscope-orchestrator; do ln "$work/launcher" "$root/bin/$program"; done

# The host's libraries may ask for parts of glibc that have since become empty.
mapfile -t libraries < <(
  libraries_of "$built/packaging/programs"
  printf '%s\n' /lib/x86_64-linux-gnu/lib{dl.so.2,pthread.so.0,rt.so.1,util.so.1}
)
glibc=$(dpkg-query --listfiles libc6:amd64 | sed 's|.*/||')
for library in "${libraries[@]}"; do
  if grep -qxF "${library##*/}" <<<"$glibc"; then
    install "$library" "$home/glibc"
  else
    install -m 644 "$library" "$home/libraries"
  fi
done

copy_licences "$home/licenses" "${libraries[@]}" "${compiled_in[@]}"
cp -rL /usr/share/common-licenses "$home/licenses/"
install -m 644 "$here/../LICENSE" "$home/licenses/stepscope.txt"
install -m 644 "$built/dashboard/licenses.txt" "$home/licenses/dashboard.txt"
install -m 644 "$here"/{*.service,*.default,stepscoped.conf} "$home/units"
install "$here/stepscope-generator" "$home/units"
install -m 644 "$here/install.sh" "$home"

# pip puts a wheel's scripts in bin/, and its data beside that.
wheel=$work/wheel
data=$wheel/stepscope-$version.data
info=$wheel/stepscope-$version.dist-info
mkdir -p "$wheel/stepscope" "$data/data" "$info"
install -m 644 "$here"/../sdk/python/stepscope/{*.py,py.typed} "$wheel/stepscope"
cp -r "$root/bin" "$data/scripts"
cp -rl "$root/libexec" "$data/data"
install -m 644 "$here/../LICENSE" "$info"
cat >"$info/METADATA" <<EOT
Metadata-Version: 2.1
Name: stepscope
Version: $version
Summary: A sampling profiler for Linux that shows why one step of a job was slow
License: Apache-2.0; the licences of the bundled libraries are in libexec/stepscope/licenses
Requires-Python: >=3.9
EOT
cat >"$info/WHEEL" <<EOT
Wheel-Version: 1.0
Generator: stepscope
Root-Is-Purelib: false
Tag: py3-none-manylinux2014_x86_64
Tag: py3-none-musllinux_1_1_x86_64
EOT
rm -f "$out"/stepscope-*.{whl,tar.gz}
/usr/bin/python3 -I -m wheel pack --dest-dir "$out" "$wheel" >/dev/null

install -m 644 "$here"/../{LICENSE,README.md,CHANGELOG.md} "$root"
install -m 644 -D -t "$root/docs" "$here"/../docs/*.{md,png}
install -m 644 -D -t "$root/include" "$here/../sdk/c/stepscope.h"
install -m 644 -D -t "$root/share/stepscope/monitoring" "$here"/monitoring/*
install -m 644 -D "$here/completion.bash" "$root/share/bash-completion/completions/stepscope"
tar --create --directory "$work" --owner=root:0 --group=root:0 --sort=name "$name" | libdeflate-gzip -12 >"$out/$name.tar.gz"
