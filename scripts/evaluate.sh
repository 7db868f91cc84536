#!/usr/bin/env bash
# Installs, builds, and scores the forecast on real PyTorch jobs. --help lists the options.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

scripts/install-deps.sh build test >&2
build build all -DOOMCAST_TESTS=ON >&2
as_root env PYTHONPATH=scripts:tests /usr/bin/python3 -B tests/evaluation/evaluate.py "$@"
