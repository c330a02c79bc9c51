#!/bin/bash
# Tests what pip has installed in a user's new virtual environment. Usage: wheel.sh FOLDER_IN_HOME
# shellcheck source=tests/system/harness.sh
source /opt/check/harness.sh
cd /tmp || exit 1
bin=/home/worker/$1/bin

test_the_command_profiles_the_main_job() {
  profiles_the_main_job "$bin/stepscope" "$bin/python3" /opt/check/python_steps.py
}

test_the_package_finds_the_command_though_the_environment_is_not_active() {
  "$bin/stepscoped" &
  eventually "$bin/stepscope" list
  as_worker "$bin/python3" /opt/check/profiled_block.py steps /home/worker
  kill $!
}

test_it_works_from_a_target_folder() {
  as_worker "$bin/pip" install --no-index --target /home/worker/target /opt/check/*.whl
  says 'stepscope 0' as_worker /home/worker/target/bin/stepscope --version
}

test_pip_removes_all_of_it() {
  as_worker "$bin/pip" uninstall --yes stepscope
  [[ -z $(find "$bin/.." -path '*stepscope*' -type f) ]]
}

run_tests
