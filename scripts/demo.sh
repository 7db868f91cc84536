#!/usr/bin/env bash
# Installs, builds, and shows oomcast calling a real OOM kill. PYTHON picks the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

[[ -z ${PYTHON:-} ]] || newest_torch_python >/dev/null || die "PYTHON=$PYTHON cannot import torch"
scripts/install-deps.sh build demo
build build oomcast
python=$(newest_torch_python) || die "no python here can import torch; set PYTHON to one that can"
as_root /usr/bin/python3 -B scripts/demo.py build/oomcast "$python"
