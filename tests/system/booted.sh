#!/bin/bash
# Runs as a service of a booted systemd, and installs the packages there.
# shellcheck source=tests/system/harness.sh
source /opt/check/harness.sh
cd /tmp || exit 1
config=/etc/stepscope/stepscoped.conf
home=/home/worker

main_pid() { systemctl show -P MainPID "$1"; }
journal() { journalctl --sync && journalctl -u stepscoped -o cat --no-pager "$@"; }

# start_job UNIT [OPTIONS]: a Python loop of the user's, on an interpreter in their private home.
start_job() {
  systemd-run --quiet --service-type=exec --unit "$1" --uid worker -p StandardOutput=null "${@:2}" \
    $home/venv/bin/python3 $home/python_steps.py 100000
}

# holds FILE EXPRESSION: of the recording's JSON report, r.
holds() {
  stepscope report "$1" --json |
    python3 -c "import json, sys; r = json.load(sys.stdin); assert $2, str(r['summary'])"
}

test_installing_starts_both_units() {
  cp /opt/check/{python_steps.py,python_shapes.py,pipelines.py,native_steps,stripped,stripped.debug} $home
  as_worker python3 -m venv --copies --without-pip $home/venv
  chown -R worker: $home
  chmod -R go-rwx $home
  dpkg -i /opt/check/*.deb
  systemctl is-active stepscoped stepscope-orchestrator
  systemctl is-enabled stepscoped stepscope-orchestrator
  says 'listening at' systemctl show -P StatusText stepscoped
  systemd-analyze verify stepscoped.service stepscope-orchestrator.service
}

test_the_daemon_is_confined() {
  systemd-analyze security --threshold=35 stepscoped | sed -n '$s/.*: /Measured exposure of stepscoped: /p'
  systemd-analyze security --threshold=20 stepscope-orchestrator | sed -n '$s/.*: /Measured exposure of the orchestrator: /p'
  local status
  status=/proc/$(main_pid stepscoped)/status
  (($(awk '/^Uid/ { print $2 }' "$status") != 0))
  grep -P '^Seccomp:\t2' "$status"
  says 'ok      Capabilities' as_worker stepscope doctor
  says 'ok      Uprobes' as_worker stepscope doctor
  says 'ok      Files by path' as_worker stepscope doctor
}

test_a_user_gets_exact_steps_and_symbols_of_a_job_in_a_private_home() {
  start_job job
  sleep 1
  as_worker stepscope attach "$(main_pid job)" --step train_step --max-overhead 100% --hz 999 --duration 3s \
    -o $home/python.steps
  holds $home/python.steps 'len(r["steps"]) > 20 and all(s["boundary"] == "BOUNDARY_EXACT" for s in r["steps"][1:])'
  holds $home/python.steps '{"backward", "deflate", "do_nanosleep"} <= {f["name"] for s in r["steps"] for f in s["functions"]}'
  as_worker stepscope attach "$(main_pid job)" --interpreter-frames --duration 1s -o $home/plumbing.steps
  holds $home/plumbing.steps 'any(f["name"] == "_PyEval_EvalFrameDefault" and "/home/" in f["module"] for f in r["steps"][0]["functions"])'
}

test_a_user_gets_exact_steps_of_a_native_program_that_has_been_deleted() {
  as_worker cp $home/native_steps $home/gone
  systemd-run --quiet --service-type=exec --unit native --uid worker -p StandardOutput=null $home/gone 100000
  rm $home/gone
  as_worker stepscope attach "$(main_pid native)" --step train_step --duration 2s -o $home/native.steps
  systemctl stop native
  holds $home/native.steps 'len(r["steps"]) > 10 and all(s["boundary"] == "BOUNDARY_EXACT" for s in r["steps"][1:])'
}

test_a_debug_file_and_a_perf_map_are_found() {
  as_worker stepscope run -q -o $home/stripped.steps -- $home/stripped 10 >/dev/null
  says ';backward()' stepscope export $home/stripped.steps --format folded
  as_worker stepscope run -q -o $home/jit.steps -- python3 $home/python_shapes.py generated hot_method
  says hot_method stepscope export $home/jit.steps --format folded
}

test_run_sets_its_probes_before_the_program_starts() {
  as_worker stepscope run -q --step train_step -o $home/first.steps -- $home/native_steps 5 >/dev/null
  holds $home/first.steps '[s["boundary"] for s in r["steps"]] == ["BOUNDARY_EXACT"] * 5 and not r["gaps"]'
}

test_a_user_is_refused_roots_process() {
  refused 'belongs to another user' as_worker stepscope attach 1 --duration 1s
  refused 'no permission' as_worker stepscope attach "$(main_pid stepscope-orchestrator)"
  says 'refused user' journal -p warning
}

test_a_reload_brings_in_a_rule_and_a_bad_one_changes_nothing() {
  cp $config /tmp/shipped.conf
  printf '[orchestrator]\r\naddress = 127.0.0.1:7410\r\n[rule mine]\r\nunit = ruled*\r\nstep = train_step\r\n' >$config
  systemctl reload stepscoped
  eventually says reloaded journal
  echo 'durration = 1s' >>$config
  refused 'failed' systemctl reload stepscoped
  systemctl kill --kill-whom=main --signal=HUP stepscoped
  eventually says "line 6: unknown key 'durration' in [rule mine]; did you mean duration?" journal -p err
  start_job ruled
  eventually says 'rule mine' stepscope list
  eventually says '"name":"train_step","stepCount":"' http_get /api/v1/runs
  systemctl stop ruled
  cp /tmp/shipped.conf $config
  systemctl restart stepscoped
}

test_an_attach_reaches_the_dashboard_in_a_browser() {
  printf '[orchestrator]\naddress = 127.0.0.1:7410\n' >$config
  systemctl reload stepscoped
  as_worker stepscope attach "$(main_pid job)" --duration 4s >/dev/null
  touch /opt/check/browse
  eventually test -e /opt/check/browsed
  cat /opt/check/browsed
  tr '\n' ' ' </opt/check/browsed | grep -P '^train_step .* save_checkpoint.*\+[\d.]+ ms'
  says stepscope_steps_total http_get /metrics
  test -s /usr/share/stepscope/monitoring/alerts.yml
}

test_the_orchestrator_shows_a_user_only_their_own_runs() {
  stepscope run -q -- sh -c 'sleep 1' roots-job
  says roots-job http_get /api/v1/runs
  local runs
  runs=$(as_worker bash -c 'source /opt/check/harness.sh; http_get /api/v1/runs')
  [[ $runs == *python_steps.py* && $runs != *roots-job* ]]
}

test_a_token_attaches_through_the_orchestrator() {
  local dropin=/run/systemd/system/stepscope-orchestrator.service.d
  mkdir -p $dropin
  printf 'nodes write 0123456789abcdef\noncall read,attach fedcba9876543210\n' >/etc/stepscope/tokens
  chmod 600 /etc/stepscope/tokens
  printf '[Service]\nLoadCredential=tokens:/etc/stepscope/tokens\n' >$dropin/tokens.conf
  echo 'OPTIONS="--tokens /run/credentials/stepscope-orchestrator.service/tokens"' >>/etc/default/stepscope-orchestrator
  echo 0123456789abcdef >/etc/stepscope/token
  echo '127.0.0.1 localhost' >>/etc/hosts  # A bare root has none.
  printf '[orchestrator]\naddress = localhost:7410\ntoken_file = /etc/stepscope/token\nnode = here\nallow_attach = yes\n' >$config
  systemctl daemon-reload
  systemctl restart stepscope-orchestrator
  systemctl reload stepscoped stepscope-orchestrator
  refused 'wants a token' stepscope nodes
  eventually says allowed env STEPSCOPE_TOKEN=fedcba9876543210 stepscope nodes
  STEPSCOPE_TOKEN=fedcba9876543210 stepscope attach "$(main_pid job)" --node here --step train_step \
    --duration 2s -o /tmp/remote.steps >/dev/null
  holds /tmp/remote.steps "len(r['steps']) > 10 and r['run']['trigger'] == 'oncall'"
  sed -i '$d' /etc/default/stepscope-orchestrator
  rm -r $dropin /etc/stepscope/token{,s}
  cp /tmp/shipped.conf $config
  systemctl daemon-reload
  systemctl restart stepscoped stepscope-orchestrator
}

test_the_variable_attaches_with_the_owners_rights() {
  start_job asking --setenv 'STEPSCOPE=--step train_step --duration 2s'
  eventually says 'Ended, and kept' as_worker stepscope list
  systemctl stop asking
  as_worker stepscope fetch "$(as_worker stepscope list | awk '/STEPSCOPE/ { print $2 }')" -o $home/asked.steps
  holds $home/asked.steps "len(r['steps']) > 10 and r['run']['ownerUid'] == $(id -u worker)"
}

test_diagnostic_mode_reports_to_the_journal_and_to_a_hook_without_capabilities() {
  printf '#!/bin/sh\n{ grep ^Cap /proc/self/status; cat; } >>/var/lib/stepscope/hooked\n' >/usr/local/bin/hook
  chmod +x /usr/local/bin/hook
  printf '[hook keep]\ncommand = /usr/local/bin/hook\nevents = stage\n' >$config
  systemctl reload stepscoped
  systemd-run --quiet --wait --unit pipeline --uid worker -p StandardOutput=null --setenv STEPSCOPE_DIAGNOSTIC_MODE=Yes \
    python3 $home/pipelines.py threads 1 io 5
  eventually says 'limits throughput' journal
  eventually grep -q '"isBottleneck":true' /var/lib/stepscope/hooked
  refused '' grep -P '^Cap(Inh|Prm|Eff|Amb):\t0*[1-9a-f]' /var/lib/stepscope/hooked
  cp /tmp/shipped.conf $config
  systemctl reload stepscoped
}

test_the_packaged_python_module_names_steps() {
  test -s /usr/include/stepscope.h
  as_worker stepscope run -o $home/named.steps -- python3 -c 'import stepscope
with stepscope.step("build_image", key="k"): pass'
  holds $home/named.steps '[s["attributes"][0]["text"] for s in r["steps"] if s["name"] == "build_image"] == ["k"]'
}

test_a_users_file_goes_on_after_a_restart_and_after_the_watchdog() {
  mkdir -p /run/systemd/system/stepscoped.service.d
  printf '[Service]\nWatchdogSec=3\nWatchdogSignal=KILL\n' >/run/systemd/system/stepscoped.service.d/quick.conf
  systemctl daemon-reload
  local file=$home/long.steps before
  as_worker stepscope attach "$(main_pid job)" --step train_step --background -o $file
  systemctl restart stepscoped
  before=$(main_pid stepscoped)
  sleep 5
  (($(main_pid stepscoped) == before))
  kill -STOP "$before"
  eventually says 'Watchdog timeout' journal
  eventually holds $file 'len(r["gaps"]) == 2 and int(r["steps"][-1]["startUnixNs"]) > int(r["gaps"][1]["endUnixNs"])'
  as_worker stepscope detach "$(main_pid job)"
  holds $file '[g["cause"] for g in r["gaps"]] == ["CAUSE_DAEMON_DOWN"] * 2 and r["end"]["reason"] == "REASON_DETACHED"'
  holds $file 'len({s["index"] for s in r["steps"]}) == len(r["steps"])'
  eventually says 'NFileDescriptorStore=0' systemctl show stepscoped
}

test_old_and_strict_kernels_get_sys_admin_and_are_still_confined() {
  mkdir /tmp/kernel
  local case release level expected
  for case in '6.12.3-amd64 2 no' '7.0-rc1 1 no' '6.1.0-18-amd64 2 yes' '6.12.3 3 yes'; do
    read -r release level expected <<<"$case"
    echo "$release" >/tmp/kernel/osrelease
    echo "$level" >/tmp/kernel/perf_event_paranoid
    rm -rf /run/systemd/system/stepscoped.service.d
    STEPSCOPE_SYSCTL=/tmp/kernel /lib/systemd/system-generators/stepscope-generator /run/systemd/system
    [[ $(test -d /run/systemd/system/stepscoped.service.d && echo yes || echo no) == "$expected" ]]
  done
  systemctl daemon-reload
  says cap_sys_admin systemctl show -P AmbientCapabilities stepscoped
  systemd-analyze security --threshold=35 stepscoped | sed -n '$s/.*: /Measured exposure with CAP_SYS_ADMIN: /p'
}

test_man_pages_and_completion() {
  says --step-index man stepscope
  says max_attachments man stepscoped.conf
  says --check man stepscoped
  says --grpc man stepscope-orchestrator
  # shellcheck disable=SC2016
  local script='source /usr/share/bash-completion/bash_completion
    source "/usr/share/bash-completion/completions/$1"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*"
    COMP_POINT=${#COMP_LINE}
    _stepscope "$1"
    echo "<${COMPREPLY[*]}>"'
  says '<dump diagnose detach diff doctor>' bash -c "$script" - stepscope d
  says '<--background>' bash -c "$script" - stepscope attach --b
  says '<wall>' bash -c "$script" - stepscope export --value w
  says "<$home/long.steps>" bash -c "$script" - stepscope report $home/lo
  says '<--config --check>' bash -c "$script" - stepscoped --c
}

test_removing_stops_the_units_and_leaves_the_job() {
  stepscope attach "$(main_pid job)" --step train_step --background
  dpkg --purge stepscope stepscope-orchestrator
  refused inactive systemctl is-active stepscoped
  [[ ! -e $config && ! -e /run/stepscope ]]
  systemctl is-active job
}

test_one_command_from_the_tarball_installs_the_units() {
  rm -rf /run/systemd/system/stepscoped.service.d
  as_worker tar -xzf /opt/check/*.tar.gz -C $home
  local unpacked=("$home"/stepscope-*/bin/stepscope)
  says "run: sudo ${unpacked[0]} install" as_worker "${unpacked[0]}" attach "$(main_pid job)" --duration 1s
  refused sudo as_worker "${unpacked[0]}" install
  "${unpacked[0]}" install --orchestrator
  "${unpacked[0]}" install
  rm -r $home/stepscope-*
  hash -r
  systemctl is-active stepscoped stepscope-orchestrator
  systemd-analyze verify stepscoped.service stepscope-orchestrator.service
  says 'ok      Uprobes' as_worker stepscope doctor
  as_worker stepscope attach "$(main_pid job)" --duration 4s -o $home/installed.steps
  holds $home/installed.steps 'any(f["period"] == 10 and "save_checkpoint" in f["text"] for f in r["findings"])'
  says '<title>' http_get /
  stepscope install --remove
  refused inactive systemctl is-active stepscoped
  [[ -z $(find /usr/local /etc/systemd -name 'stepscope*') ]]
}

run_tests
