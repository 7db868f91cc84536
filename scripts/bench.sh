#!/usr/bin/env bash
# Installs, builds and runs the benchmarks; see docs/metrics.md. Arguments go to tests/bench/bench.py.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

scripts/install-deps.sh build test bench >&2
build build all -DOOMCAST_TESTS=ON >&2
as_root env PYTHONPATH=scripts:tests:tests/evaluation /usr/bin/python3 -B tests/bench/bench.py "$@"
