#!/bin/bash
# Runs in a Debian root that has only the packages and what they depend on.
# shellcheck source=tests/system/harness.sh
source /opt/check/harness.sh
cd /tmp || exit 1

test_the_main_job_needs_only_the_declared_dependencies() {
  stepscope-orchestrator --db runs.db &
  stepscoped --orchestrator 127.0.0.1:7410 &
  /opt/check/native_steps 100000 >/dev/null &
  eventually stepscope list
  says save_checkpoint stepscope attach $! --step train_step --duration 2s -o run.steps
  local run recorded
  run=$(http_get /api/v1/runs | grep -o '"id":"[^"]*' | sed -n '1s/.*"//p')
  recorded=$(stepscope report run.steps --json | tail -n+2 | grep -o BOUNDARY_EXACT | wc -l)
  ((recorded > 10))
  (($(http_get "/api/v1/runs/$run/steps?limit=1000" | grep -o BOUNDARY_EXACT | wc -l) == recorded))
}

run_tests
