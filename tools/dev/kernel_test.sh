#!/bin/bash
# Boots Debian's own kernels in QEMU. Usage: ./dev kernel [FILTER]
# With no filter, the tarball profiles a job on each. With one, those live tests run on Linux 6.1.
# KERNEL=FILE boots that x86-64 image in their place.
set -euo pipefail
work=$PWD/out/kernel
root=$work/root
mirror=http://deb.debian.org/debian
declare -A releases=([5.10]=bullseye [6.1]=bookworm [6.12]=trixie)

# Prints the path of a version's image. apt checks its signature, and keeps its lists apart.
image_of() {
  local folder=$work/$1 package
  if [[ ! -s $folder/vmlinuz ]]; then
    mkdir -p "$folder/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${releases[$1]} main" >"$folder/sources.list"
    local apt=(-o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$folder/lists"
      -o "Dir::Cache=$folder" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=root)
    apt-get "${apt[@]}" -qq update >&2
    package=$(apt-cache "${apt[@]}" depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ && !found++ {print $2}')
    (cd "$folder" && apt-get "${apt[@]}" -qq download "$package" >&2)
    dpkg-deb --fsys-tarfile "$folder/$package"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$folder/vmlinuz"
  fi
  echo "$folder/vmlinuz"
}

# make_initrd COMMAND: of what is in $root, with BusyBox and Python.
make_initrd() {
  cp -L /bin/busybox "$root/bin/"
  cp -L --parents /usr/bin/python3 "$root"
  tar -c -C / --exclude='config-*' --exclude=test "usr/lib/$(readlink /usr/bin/python3)" | tar -x -C "$root"
  find "$root" -path "$root/stepscope" -prune -o -type f \( -executable -o -name '*.so' \) -exec ldd {} \; 2>/dev/null |
    grep -oE '(^\s|=> )/(usr/)?lib\S+' | grep -o '/.*' | sort -u | xargs cp -L --parents -t "$root"
  cat >"$root/init" <<EOF
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
echo "Linux \$(uname -r)"
PATH=/bin:/stepscope/bin ${STEPSCOPE_BPF_LOG:+STEPSCOPE_BPF_LOG=1} $1
echo "exit status \$?"
reboot -f
EOF
  chmod +x "$root/init"
  (cd "$root" && find . | cpio --quiet -o -H newc) >"$work/initrd"
}

# The CPU is emulated. With two, QEMU 7.2 can keep an int3 that the kernel has patched away, and hang.
boot() {
  timeout 1800 qemu-system-x86_64 -smp 1 -m 2G -nographic -no-reboot -nic none -kernel "$1" \
    -initrd "$work/initrd" -append 'console=ttyS0 quiet panic=-1 mitigations=off' </dev/null |
    sed -u 's/\x1bc//g' | tee "$work/log"
  grep -q '^exit status 0' "$work/log"
}

rm -rf "$root"
mkdir -p "$root"/{bin,dev,proc,run,stepscope,sys,tmp,usr/lib}
if (($# > 0)); then
  versions=(6.1)
  cp -rL bazel-bin/tests/live/live_test{,.runfiles} "$root/"
  cp -L bazel-bin/tests/workloads/liblinked.so "$root/usr/lib/"
  make_initrd "/live_test --gtest_filter='$1' --gtest_color=no"
else
  versions=(5.10 6.1 6.12)
  tar -xzf out/stepscope-*.tar.gz -C "$root/stepscope" --strip-components=1
  cp tests/kernel/*.py tests/workloads/standing.py "$root"
  make_initrd '/usr/bin/python3 /main_job.py'
fi

[[ -z ${KERNEL:-} ]] || { boot "$KERNEL"; exit; }
failed=()
for version in "${versions[@]}"; do
  image=$(image_of "$version")
  boot "$image" || failed+=("$version")
done
echo "$((${#versions[@]} - ${#failed[@]})) passed, ${#failed[@]} failed${failed[*]:+: ${failed[*]}}"
((${#failed[@]} == 0))
