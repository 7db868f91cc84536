# shellcheck shell=bash
# Sourced by the other scripts, from the top of the checkout.

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo --preserve-env=CI,OOMCAST_SKIP_STATUS "$@"
  else
    die "'$1' needs root, and there is no sudo; run this as root"
  fi
}

# Usage: build FOLDER TARGET [CMAKE OPTION...]
build() {
  cmake -S . -B "$1" "${@:3}" >/dev/null
  cmake --build "$1" --target "$2" --parallel "$(nproc)"
}

# $PYTHON if that is set, else whichever python has the newest torch.
newest_torch_python() {
  local python candidates=(python3 python "$PWD/.tools/torch/bin/python" /usr/bin/python3)
  [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
  for python in "${candidates[@]}"; do
    "$python" -c 'import sys, torch; print(torch.__version__, sys.executable)' 2>/dev/null || true
  done | sort -V | tail -n 1 | cut -d ' ' -f 2- | grep .
}
