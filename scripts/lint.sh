#!/usr/bin/env bash
# Runs every formatter in check mode, every linter and the type checker. Any warning fails.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build lint
PATH=$PATH:$PWD/.tools/ruff/bin
files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

files '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
files '*.sh' '*.sbatch' .ci/run | xargs -0 shellcheck --external-sources
ruff check --quiet
ruff format --quiet --check
/usr/bin/python3 -m mypy

cmake -S . -B build-lint -DOOMCAST_TESTS=ON >/dev/null
cmake --build build-lint --target oomcast_skeleton_header >/dev/null
for arch in x86 arm64; do
  clang-tidy --quiet bpf/oomcast.bpf.c bpf/blame/blame.bpf.c -- -target bpf -O2 -g -Wall "-D__TARGET_ARCH_$arch" \
    -idirafter "/usr/include/$(g++ -print-multiarch)"
done 2>&1 | sed '/ warnings\? generated/d'
flags=(-std=c++20 -Wall -Wextra -Wshadow -Wno-missing-field-initializers -DNDEBUG -I "$PWD"
  -isystem build-lint/generated '-DOOMCAST_VERSION=""' '-DFORMAT_SAMPLES=""')
files '*.cpp' | xargs -0 /usr/bin/python3 scripts/tidy_batches.py build-lint/batches |
  xargs -I {} -P "$(nproc)" clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
  sed -u '/ warnings\? generated/d'
echo "lint: clean"
