#!/bin/bash
# Makes the .deb packages from built binaries. Usage: build.sh BINARIES OUTPUT_FOLDER
set -euo pipefail
bin=$(realpath "$1")
out=$(realpath "$2")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

mkdir -p "$work/source/man"
cd "$work/source"
cp -r "$here/debian" "$here/monitoring" "$here/../docs" "$here/../proto" "$here/../sdk" "$here"/../{README,CHANGELOG}.md .
cp "$here"/*.service "$here/stepscope-orchestrator.default" debian/
mv debian/stepscoped.service debian/stepscope.stepscoped.service
cp "$here"/{stepscoped.conf,stepscope-generator} "$bin"/stepscope{,d,-orchestrator} .
mkdir completions
for program in stepscope stepscoped stepscope-orchestrator; do
  cp "$here/completion.bash" "completions/$program"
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
