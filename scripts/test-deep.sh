#!/usr/bin/env bash
# The checks that CI has no time for.
# Usage: test-deep.sh [kernels] [platforms] [memory] [fuzz] [threads]; all by default. FUZZ_SECONDS is 120 unless set.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

# Usage: sanitized FOLDER SANITIZERS
sanitized() {
  local target
  for target in oomcast puppet; do
    build "$1" "$target" -DOOMCAST_TESTS=ON "-DOOMCAST_SANITIZE=$2" -DCMAKE_BUILD_TYPE=None \
      -DCMAKE_CXX_FLAGS=-Og
  done
}

# Usage: live_tests_of FOLDER [MORE TESTS...]. Those that start each of the agent's threads: HTTP, the
# pod watch, Events and a capture. A finding changes its exit status, which fails the test.
live_tests_of() {
  as_root env OOMCAST_BUILD="$PWD/$1" setarch --addr-no-randomize /usr/bin/python3 -B -m pytest \
    tests/live/test_{exporters,kills}.py tests/deploy/test_api_server.py tests/live/blame/test_blame.py \
    "${@:2}"
}

check_kernels() {
  build build all -DOOMCAST_TESTS=ON
  build build oomcast-static
  as_root /usr/bin/python3 -B tests/vm/run.py
}

check_platforms() {
  scripts/install-deps.sh platforms
  build build all -DOOMCAST_TESTS=ON
  build build oomcast-static
  as_root /usr/bin/python3 -B tests/vm/run.py --platforms
}

check_memory() {
  sanitized build-sanitize address,undefined
  build build-sanitize unit_tests
  build-sanitize/tests/unit_tests
  live_tests_of build-sanitize tests/live/test_{probes,recording}.py tests/evaluation/test_formats.py
}

check_fuzz() {
  build build-fuzz fuzz -DOOMCAST_TESTS=ON -DCMAKE_CXX_COMPILER=clang++ \
    -DOOMCAST_SANITIZE=fuzzer-no-link,address,undefined -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1
  local corpus=build-fuzz/corpus parser=0 file
  mkdir -p "$corpus"
  # Real files to start from, in the order of the parsers in tests/fuzz.cpp.
  for file in /proc/self/{stat,status,smaps_rollup,cgroup} /proc/meminfo /proc/self/cmdline \
    /dev/null /proc/self/{mountinfo,cgroup} /dev/null /dev/null /dev/null /dev/null \
    tests/data/formats/v1/recording.oomcast; do
    { printf '%b' "\\x$(printf %02x "$parser")" && cat "$file"; } >"$corpus/seed-$((parser++))"
  done
  for file in tests/data/curves/{*.wandb,events.*,*.csv,*.log}; do
    { printf '\x0e' && cat "$file"; } >"$corpus/seed-${file##*/}"
  done
  # The records of the binary logs, without their frames.
  /usr/bin/python3 -B tests/data/curves/fuzz_seeds.py "$corpus"
  build-fuzz/tests/fuzz "$corpus" -artifact_prefix=build-fuzz/ -max_len=8192 -verbosity=0 \
    -print_final_stats=1 "-max_total_time=${FUZZ_SECONDS:-120}"

  build build-fuzz fuzz_census
  build build keeper -DOOMCAST_TESTS=ON
  fuzz_census_of /usr/bin/python3 -B tests/live/census/keepers.py everything
  fuzz_census_of .tools/trainers/bin/python -B tests/live/census/native_keepers.py everything build/tests/libkeeper.so
}

# Usage: fuzz_census_of COMMAND...
fuzz_census_of() {
  mkdir -p build-fuzz/damages
  coproc keeper { exec "$@"; }
  read -r _ <&"${keeper[0]}"
  as_root env "FUZZ_PID=$!" build-fuzz/tests/fuzz_census build-fuzz/damages -artifact_prefix=build-fuzz/ \
    -max_len=8192 -len_control=0 -timeout=20 -verbosity=0 -print_final_stats=1 "-max_total_time=${FUZZ_SECONDS:-120}"
  kill $!
  wait $! || true
}

check_threads() {
  sanitized build-tsan thread
  live_tests_of build-tsan
}

checks=${*:-kernels platforms memory fuzz threads}
scripts/install-deps.sh build test deep
for check in $checks; do
  declare -F "check_$check" >/dev/null || die "unknown check '$check'; choose from kernels, platforms, memory, fuzz, threads"
  "check_$check"
done
