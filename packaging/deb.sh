#!/bin/bash
# Makes the .deb packages from built binaries. Usage: deb.sh BINARIES OUTPUT_FOLDER
set -euo pipefail
bin=$(realpath "$1")
out=$(realpath "$2")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
# shellcheck source=packaging/libraries.sh
source "$here/libraries.sh"

mkdir -p "$work/source/man"
cd "$work/source"
cp -r "$here/debian" "$here/monitoring" "$here/../docs" "$here/../proto" "$here/../sdk" "$here"/../{README,CHANGELOG}.md .
cp "$here"/*.service "$here/stepscope-orchestrator.default" debian/
mv debian/stepscoped.service debian/stepscope.stepscoped.service
cp "$here"/{stepscoped.conf,stepscope-generator} .
mkdir completions
for program in stepscope stepscoped stepscope-orchestrator; do
  # Functions keep their names, so that the profiler can be profiled.
  strip --strip-debug -o "$program" "$bin/$program"
  cp "$here/completion.bash" "completions/$program"
done

# These change their file names with each Debian release, so the packages have their own copies. The
# rest, such as OpenSSL, comes from the host and gets its updates.
unstable='/lib(absl_|address_sorting|gpr|grpc|protobuf|re2|upb)[^/]*$'
for programs in 'stepscope stepscoped' stepscope-orchestrator; do
  read -ra programs <<<"$programs"
  private=private/${programs[0]}
  mkdir -p "$private"
  mapfile -t libraries < <(libraries_of "${programs[@]/#/$bin/}" | grep -E "$unstable")
  install -m 644 "${libraries[@]}" "$private"
  copy_licences "$private/licenses" "${libraries[@]}" "${compiled_in[@]}"
  packages_of "${libraries[@]}" | sed 's/:.*//; s/^/-x/' >>private/packages
  patchelf --force-rpath --set-rpath "/usr/lib/${programs[0]}" "${programs[@]}"
done
python3 "$here/man_pages.py" "$bin" man

version=$("$bin/stepscope" --version | cut -d' ' -f2)
cat >debian/changelog <<EOT
stepscope ($version) unstable; urgency=medium

  * Version $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R ${SOURCE_DATE_EPOCH:+-d "@$SOURCE_DATE_EPOCH"})
EOT
DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage --build=binary --no-sign --no-check-builddeps >"$work/log" 2>&1 ||
  { cat "$work/log" >&2 && exit 1; }
rm -f "$out"/stepscope*.deb
cp "$work"/*.deb "$out/"
