#!/bin/bash
# Runs in a Debian root that has nothing installed, with the tarball in a user's home.
# shellcheck source=tests/system/harness.sh
source /opt/check/harness.sh
cd /tmp || exit 1
home='/home/worker/my tools: 1'
bin=$home/bin

test_it_is_under_25_mb_and_has_its_licences() {
  (($(stat -c %s /opt/check/*.tar.gz) < 25000000))
  as_worker mkdir "$home"
  as_worker tar -xzf /opt/check/*.tar.gz -C "$home" --strip-components=1
  grep -q Apache "$home"/libexec/stepscope/licenses/libgrpc*.txt
  grep -q ^glibc= "$home/libexec/stepscope/licenses/SOURCES.txt"
}

test_a_user_profiles_the_main_job_and_is_told_what_root_would_add() {
  profiles_the_main_job "$bin/stepscope" /opt/check/native_steps_static
  local said
  # The inner shell keeps this one's trace out of it.
  # shellcheck disable=SC2016
  said=$(as_worker sh -c '"$0" run -q -- true 2>&1' "$bin/stepscope")
  [[ $said == "stepscope: without BPF"*"run: sudo -b '$bin/stepscoped'" && $said != *$'\n'* ]]
}

test_the_daemon_and_the_orchestrator_run_from_it() {
  "$bin/stepscope-orchestrator" --db runs.db &
  local orchestrator=$!
  "$bin/stepscoped" --orchestrator 127.0.0.1:7410 &
  local daemon=$!
  eventually "$bin/stepscope" list
  [[ $(</proc/$daemon/comm) == stepscoped ]]
  profiles_the_main_job "$bin/stepscope" /opt/check/native_steps_static
  eventually says native_steps_static http_get /api/v1/runs
  kill $daemon $orchestrator
  wait $daemon $orchestrator
}

test_a_link_to_it_dumps_by_name() {
  ln -s "$bin/stepscope" /tmp/linked
  as_worker sh -c 'sleep 77s & sleep 0.2; /tmp/linked dump 77s; kill $!' | grep 'Thread .*"sleep": sleeping'
}

test_a_command_gets_the_environment_as_it_was() {
  local variables=(LD_LIBRARY_PATH=/opt/mine LD_PRELOAD=libm.so.6 'SPACED=a b')
  diff <(as_worker env "${variables[@]}" env) <(as_worker env "${variables[@]}" "$bin/stepscope" run -q -- env)
  diff <(as_worker env) <(as_worker "$bin/stepscope" run -q -- env)
}

test_it_needs_no_file_of_the_host() {
  mkdir -p empty/{proc,sys,dev,tmp}
  cp -r "$home" empty/stepscope
  cp /opt/check/native_steps_static empty/job
  mount --rbind /proc empty/proc
  mount --rbind /sys empty/sys
  mount --rbind /dev empty/dev
  says save_checkpoint chroot empty /stepscope/bin/stepscope run -- /job 100
}

run_tests
