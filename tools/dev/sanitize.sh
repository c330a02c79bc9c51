#!/bin/bash
# Builds with the sanitizers and libFuzzer, in an output base of their own. .bazelrc has the flags.
# Usage: sanitize.sh build asan|tsan|fuzz   leaves the programs in that folder of out; fuzz is optimised
#        sanitize.sh unit [TARGET...]       runs unit tests under ASan and UBSan
#        sanitize.sh seeds                  runs each fuzzer over its seeds, in the asan build
#        sanitize.sh fuzz SECONDS [NAME...]
set -euo pipefail
checkout=$(sha1sum <<<"$PWD")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/stepscope/sanitizers/${checkout::16}
declare -A fuzzers=(
  [records]=collector/records_fuzz [unwind]=collector/unwind/unwind_fuzz
  [python]=collector/python/objects_fuzz [recording]=tools/report/recording_fuzz
  [config]=daemon/config/config_fuzz [ingest]=orchestrator/ingest_fuzz
)
unit_tested='^//(timeline|steps|profile|analysis|exporter|render|proto|collector/(arch|elf|perf|python)|daemon/config)[/:]'
bazel=(bazel --output_base="$cache/bazel" --max_idle_secs=120)

# run_bazel COMMAND SANITIZER ARGUMENT...
run_bazel() {
  # Line numbers add a fifth to the build's time.
  "${bazel[@]}" "$1" --config="$2" ${CI:+--copt=-g0} "${@:3}"
}

build() {
  local targets=(//:binaries) fuzzer built=$cache/bazel/execroot/stepscope/bazel-out/k8-opt$1/bin
  if [[ $1 != tsan ]]; then
    [[ $1 == asan ]] || targets=()
    for fuzzer in "${fuzzers[@]}"; do targets+=("//${fuzzer%/*}:${fuzzer##*/}"); done
  elif [[ -z ${STEPSCOPE_TEST_FULL:-} ]]; then
    # The tests take the ordinary build of a program that is missing here.
    targets=(//daemon:stepscoped)
    rm -f "$built/tools/cli/stepscope" "$built/orchestrator/stepscope-orchestrator"
  fi
  run_bazel build "$1" "${targets[@]}"
  mkdir -p out
  ln -sfn "$built" "out/$1"
}

# seed NAME FOLDER
seed() {
  # Most fuzzers read their input as choices, so the same arbitrary bytes serve them all.
  local number
  for number in {1..16}; do
    head -c $((number * number * 16)) /dev/zero | openssl enc -aes-128-ctr -K "$(printf %032d "$number")" -iv "$(printf %032d 0)" >"$2/bytes-$number"
  done
  case $1 in
    unwind)
      local compile=(gcc -O2 -nostdlib -static-pie '-Wl,-z,noseparate-code,-z,max-page-size=16' tests/data/small_program.c)
      "${compile[@]}" -g -o "$2/tables"
      "${compile[@]}" -fno-asynchronous-unwind-tables -o "$2/bare"
      "${compile[@]}" -Wl,--no-eh-frame-hdr -o "$2/no-header"
      ;;
    config) sed 's/^# \?\([a-z_]* =\|\[\)/\1/; /^#/d' packaging/stepscoped.conf >"$2/packaged" ;;
    python) head -c 2048 /dev/zero >"$2/zeros" ;;
    recording)
      head -c 2000 tests/data/native.steps >"$2/file"
      cat tests/data/format-1/run.steps >"$2/released"
      ;;
    records) printf '%s' _RNvMs_NtCs1_3job5stageINtB4_5StagemE3run >"$2/rust" ;;
  esac
}

# What it learns stays in out/corpus, and an input that fails in out/crashes.
fuzz() {
  local corpus=out/corpus/$2 log=out/corpus/$2.log scratch status=0
  mkdir -p "$corpus" out/crashes
  seed "$2" "$corpus"
  scratch=$(mktemp -d -p /dev/shm)
  TMPDIR=$scratch "out/fuzz/${fuzzers[$2]}" "$corpus" -max_total_time="$1" -timeout=20 -len_control=0 \
    -artifact_prefix="out/crashes/$2-" >"$log" 2>&1 || status=1
  rm -rf "$scratch"
  if ((status == 0)); then echo "$2: $(tail -1 "$log")"; else grep -v '^#[0-9]' "$log" | tail -60; fi
  return "$status"
}

run_seeds() {
  local scratch name status=0
  scratch=$(mktemp -d -p /dev/shm)
  for name in "${!fuzzers[@]}"; do
    mkdir "$scratch/$name"
    seed "$name" "$scratch/$name"
    if TMPDIR=$scratch "out/asan/${fuzzers[$name]}" "$scratch/$name"/* >"$scratch/log" 2>&1; then
      echo "The $name fuzzer passes its $(grep -c '^Executed' "$scratch/log") seeds."
    else
      tail -60 "$scratch/log"
      status=1
    fi
  done
  rm -rf "$scratch"
  return "$status"
}

case $1 in
  build) build "$2" ;;
  seeds) run_seeds ;;
  unit)
    tests=${*:2}
    # From the other output base, //... would follow the link to the ordinary build's files.
    [[ -n $tests ]] || tests=$(bazel query "filter('$unit_tested', tests(//...))")
    read -ra targets <<<"${tests//$'\n'/ }"
    run_bazel test asan "${targets[@]}"
    ;;
  fuzz)
    names=("${@:3}") status=0
    ((${#names[@]} > 0)) || names=("${!fuzzers[@]}")
    for name in "${names[@]}"; do
      [[ -v fuzzers[$name] ]] || { echo "dev: there is no fuzzer '$name'; give one of ${!fuzzers[*]}" >&2 && exit 2; }
      fuzz "$2" "$name" || status=1
    done
    exit "$status"
    ;;
esac
