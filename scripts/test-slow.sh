#!/usr/bin/env bash
# The live tests that CI has no time for: remedies on PyTorch, other frameworks, and in a VM earlyoom
# and NUMA nodes. Usage: test-slow.sh [PYTEST ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

scripts/install-deps.sh build test frameworks
build build all -DOOMCAST_TESTS=ON
as_root /usr/bin/python3 -B -m pytest tests/live -m slow "$@"
(($# > 0)) || as_root /usr/bin/python3 -B tests/vm/run.py --killers
