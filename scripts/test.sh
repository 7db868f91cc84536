#!/usr/bin/env bash
# Installs, builds and runs the tests. Usage: test.sh [unit] [live] [vm]; all three by default.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

suites=("$@")
((${#suites[@]} > 0)) || suites=(unit live vm)
for suite in "${suites[@]}"; do
  [[ $suite =~ ^(unit|live|vm)$ ]] || die "unknown suite '$suite'; choose from unit, live, vm"
done

scripts/install-deps.sh build test
options=(-DOOMCAST_TESTS=ON "-DOOMCAST_WERROR=${CI:-OFF}")
build build all "${options[@]}"
build build oomcast-static

for suite in "${suites[@]}"; do
  case $suite in
    unit)
      build build-sanitize unit_tests "${options[@]}" -DOOMCAST_SANITIZE=address,undefined \
        -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-Og
      build-sanitize/tests/unit_tests
      ;;
    live) as_root /usr/bin/python3 -B -m pytest tests/replay tests/live ;;
    vm) as_root /usr/bin/python3 -B tests/vm/run.py ;;
  esac
done
