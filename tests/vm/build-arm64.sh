#!/usr/bin/env bash
# Unpacks Debian 12 for arm64 into FOLDER/root, and cross-builds oomcast against it in FOLDER/build.
# Usage: build-arm64.sh FOLDER
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
mkdir -p "$1"
cd "$1"
packages=(dash bash coreutils util-linux mount base-files busybox-static
  python3-pytest libstdc++-12-dev libbpf-dev
  prometheus-cpp-dev libcli11-dev nlohmann-json3-dev libfmt-dev libspdlog-dev libexpected-dev
  libtomlplusplus-dev libmicrohttpd-dev libcsv-dev libelf-dev libzstd-dev zlib1g-dev
  libprotozero-dev libboost-dev
  libcurl4-openssl-dev doctest-dev)
if [[ ! -d root ]]; then
  rm -rf unpacking
  mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
    "--include=${packages[*]}" bookworm unpacking
  find unpacking -type l -lname '/*' -exec sh -c 'ln -sfnr "unpacking$(readlink "$1")" "$1"' sh {} \;
  mv unpacking root
fi
PKG_CONFIG_SYSROOT_DIR=$PWD/root \
  PKG_CONFIG_LIBDIR=$PWD/root/usr/lib/aarch64-linux-gnu/pkgconfig:$PWD/root/usr/share/pkgconfig \
  cmake -S "$checkout" -B build -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  "-DCMAKE_SYSROOT=$PWD/root" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu \
  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1 \
  -DOOMCAST_TESTS=ON >/dev/null
cmake --build build --parallel "$(nproc)" --target oomcast puppet loops
