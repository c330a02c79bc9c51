#!/bin/bash
# The Pythons and the other programs that tests and benchmarks use beside Debian's.
# Usage: pythons.sh install   makes the whole matrix from conda-forge, with micromamba
#        pythons.sh list      prints every interpreter that it finds, separated by colons
#        pythons.sh path NAME prints where the environment NAME is, or would be
set -euo pipefail
home=${STEPSCOPE_PYTHONS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/stepscope/pythons}

# 3.8 is there to be refused.
declare -A matrix=(
  [3.8]=python=3.8 [3.9]='python=3.9 gevent uvloop' [3.10]=python=3.10 [3.11]=python=3.11
  [3.12]=python=3.12 [3.13-torch]='python=3.13 pytorch-cpu' [3.14]='python=3.14 gevent uvloop'
  [3.15]=python=3.15 [3.13t]=python-freethreading=3.13
  [3.14t]=python-freethreading=3.14 [py-spy]=py-spy [grpcurl]=grpcurl [torchx]='python=3.11 torchx'
  [otlp]='python=3.13 opentelemetry-proto=1.45 grpcio' [mpi]='python=3.12 openmpi mpi4py'
  [frameworks]='python=3.12 pytorch-cpu lightning transformers accelerate scikit-learn pandas gevent gunicorn tqdm fastapi uvicorn uvloop'
)

require_micromamba() {
  command -v micromamba >/dev/null && return
  cat >&2 <<'END'
dev: the tests' Pythons come from conda-forge through micromamba, which is not in PATH.
It is one program and needs no root. Download it as the mamba project's "Micromamba Installation"
page says, put it in a folder of PATH, and run this command again. ./dev demo does not need it.
END
  exit 1
}

case ${1:-} in
  install)
    # Checkouts share the folder.
    mkdir -p "$home"
    exec {lock}>"$home/lock"
    flock "$lock"
    for name in "${!matrix[@]}"; do
      ! grep -qsxF "${matrix[$name]}" "$home/$name/complete" || continue
      require_micromamba
      echo "Installing ${matrix[$name]} in $home/$name" >&2
      rm -rf "${home:?}/$name"
      read -ra packages <<<"${matrix[$name]}"
      micromamba create -qy -p "$home/$name" --override-channels -c conda-forge "${packages[@]}" >&2
      echo "${matrix[$name]}" >"$home/$name/complete"
    done
    ;;
  list)
    shopt -s nullglob
    found=()
    for folder in "$home"/3*; do
      [[ ! -e $folder/complete ]] || found+=("$folder/bin/python3")
    done
    found+=("${PYENV_ROOT:-$HOME/.pyenv}"/versions/3*/bin/python3)
    found+=(/usr/local/bin/python3.[0-9] /usr/local/bin/python3.[0-9][0-9])
    [[ -z ${CONDA_PREFIX:-} ]] || found+=("$CONDA_PREFIX/bin/python3")
    (IFS=: && echo "${found[*]}")
    ;;
  path) echo "$home/$2" ;;
  *)
    echo "pythons.sh: give install, list or path NAME" >&2
    exit 2
    ;;
esac
