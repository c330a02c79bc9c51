# shellcheck shell=sh
# What `stepscope install` runs, as root. Usage: sh install.sh daemon|both|remove
#
# The programs are copied, since a privileged daemon must not run files that a user can change.
set -eu
umask 022
source=$(cd "$(dirname "$0")/../.." && pwd -P)
prefix=/usr/local
units=/etc/systemd/system
generator=/etc/systemd/system-generators/stepscope-generator
programs='stepscope stepscoped stepscope-orchestrator'

fail() {
  echo "stepscope: $*" >&2
  exit 1
}

[ -d /run/systemd/system ] || fail "systemd is not running here; start the daemon with: sudo -b $source/bin/stepscoped"
[ ! -e /lib/systemd/system/stepscoped.service ] ||
  fail "the .deb has installed the units already; upgrade it, or remove it with: sudo apt remove stepscope"

if [ "$1" = remove ]; then
  [ -e $units/stepscoped.service ] || fail "nothing has been installed with stepscope install"
  systemctl disable --quiet --now stepscoped stepscope-orchestrator
  for program in $programs; do rm -f "$prefix/bin/$program" "$units/$program.service"; done
  rm -rf "${prefix:?}/libexec/stepscope" $generator
  systemctl daemon-reload
  echo "Removed. The config stays in /etc/stepscope, and recordings in /var/lib/private."
  exit
fi

# After pip has installed the wheel there, the files are pip's.
if [ "$source" != $prefix ]; then
  mkdir -p $prefix/bin $prefix/libexec
  rm -rf $prefix/libexec/stepscope.new
  cp -RL "$source/libexec/stepscope" $prefix/libexec/stepscope.new
  chmod -R u=rwX,go=rX $prefix/libexec/stepscope.new
  rm -rf "${prefix:?}/libexec/stepscope"
  mv $prefix/libexec/stepscope.new $prefix/libexec/stepscope
  for program in $programs; do install "$source/bin/$program" $prefix/bin; done
fi

files=$prefix/libexec/stepscope/units
for unit in stepscoped stepscope-orchestrator; do
  sed -e "s|=/usr/bin/|=$prefix/bin/|" -e '/^Documentation=man:/d' $files/$unit.service >$units/$unit.service
done
install -D $files/stepscope-generator $generator
[ -e /etc/stepscope/stepscoped.conf ] || install -D -m 644 $files/stepscoped.conf /etc/stepscope/stepscoped.conf
[ -e /etc/default/stepscope-orchestrator ] ||
  install -D -m 644 $files/stepscope-orchestrator.default /etc/default/stepscope-orchestrator

wanted=stepscoped
[ "$1" != both ] || wanted="stepscope-orchestrator $wanted"
systemctl daemon-reload
[ "$1" = both ] || systemctl try-restart stepscope-orchestrator
for unit in $wanted; do
  systemctl enable --quiet "$unit"
  systemctl restart "$unit" || fail "$unit did not start; see: journalctl -u $unit"
done
echo "The daemon is running, and any user can now profile their own processes in full."
echo "Its config is /etc/stepscope/stepscoped.conf. To undo this: sudo $prefix/bin/stepscope install --remove"
