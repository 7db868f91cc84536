#!/usr/bin/env bash
# Installs what a job needs on Debian or Ubuntu. Usage: install-deps.sh build|dev|demo|unit|test|package|cluster|deep|platforms|bench|leaks|frameworks|lint...
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

apt_updated=false
apt_update() {
  $apt_updated || as_root apt-get update -qq
  apt_updated=true
}

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

is_offered() {
  [[ $(apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

apt_install() {
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  apt_update
  for package in "${missing[@]}"; do
    is_offered "$package" || die "this distribution has no $package; see docs/platforms.md"
  done
  echo "Installing ${missing[*]}"
  # The tests start their own servers. Debian's would listen on every address from now on.
  local policy=/usr/sbin/policy-rc.d status=0 ours=false
  if [[ " ${missing[*]} " == *" prometheus"* && ! -e $policy ]]; then
    ours=true
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
  fi
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null || status=$?
  if $ours; then
    as_root rm "$policy"
    for package in "${missing[@]}"; do
      [[ $package != prometheus* ]] || as_root systemctl disable "$package" 2>/dev/null || true
    done
  fi
  return "$status"
}

# The first of these packages that is installed or on offer.
apt_install_one_of() {
  local package
  for package in "$@"; do is_installed "$package" && return; done
  apt_update
  for package in "$@"; do is_offered "$package" && break; done
  apt_install "$package"
}

# Usage: conda_install FOLDER PROGRAM PACKAGE... Fails where there is no micromamba.
conda_install() {
  local folder=$PWD/.tools/$1 program=$2
  shift 2
  [[ -x $folder/bin/$program ]] && return
  command -v micromamba >/dev/null || return 1
  echo "Installing $* from conda-forge into $folder"
  micromamba create -q -y -p "$folder" --override-channels -c conda-forge "$@" >/dev/null
}

for_build() {
  apt_install g++ make cmake pkg-config clang llvm libbpf-dev prometheus-cpp-dev libcli11-dev \
    nlohmann-json3-dev libfmt-dev libspdlog-dev libexpected-dev libtomlplusplus-dev \
    libgnutls28-dev libmicrohttpd-dev libcsv-dev libelf-dev libzstd-dev zlib1g-dev libjs-dygraphs \
    libprotozero-dev libboost-dev dpkg-dev file ca-certificates
  apt_install_one_of libcurl4-openssl-dev libcurl4-gnutls-dev
  apt_install_one_of bpftool linux-tools-generic
}

for_unit() {
  apt_install doctest-dev
}

for_dev() {
  for_unit
  apt_install ninja-build ccache mold
}

for_demo() {
  apt_install python3
  newest_torch_python >/dev/null && return
  apt_update
  if is_offered python3-torch; then
    apt_install python3-torch python3-numpy
  else
    conda_install torch python pytorch-cpu numpy ||
      die "no PyTorch found, and this distribution has no python3-torch; set PYTHON to a python that has it"
  fi
}

for_test() {
  apt_install doctest-dev python3-pytest prometheus util-linux mount e2fsprogs cpio xz-utils \
    busybox-static qemu-system-x86 prometheus-alertmanager systemd openssl
  apt_install python3-pyte python3-ipykernel bash-completion zsh fish mandoc
  apt_install python3-yaml python3-venv curl libjemalloc2 libtcmalloc-minimal4 libmimalloc-dev
  for_package
  command -v npm >/dev/null || apt_install nodejs npm
  if ! cmp -s tests/deploy/monitoring/package.json .tools/grafana/package.json || [[ ! -d .tools/grafana/node_modules ]]; then
    install -D -m 644 tests/deploy/monitoring/package.json .tools/grafana/package.json
    npm install --prefix .tools/grafana --no-audit --no-fund --ignore-scripts >/dev/null
  fi
  conda_install kubernetes helm kubernetes-helm kubernetes-server kubernetes-client etcd ||
    echo "micromamba is missing or failed, so the Kubernetes tests will be skipped" >&2
  local version
  for version in 3.10 3.11 3.12 3.13 3.14; do
    conda_install "python$version" python "python=$version" ||
      echo "micromamba is missing or failed, so the tests on Python $version will be skipped" >&2
  done
  apt_update # the VM tests download kernels
  if [[ ! -x /usr/lib/qemu/virtiofsd ]] && is_offered virtiofsd; then apt_install virtiofsd; fi
  if is_offered python3-torch; then apt_install python3-torch python3-numpy; fi
  if is_offered chromium-driver && is_offered chromium; then # Ubuntu has only a snap
    apt_install chromium chromium-driver python3-selenium fonts-inter
  fi
  conda_install torch python pytorch-cpu numpy ||
    echo "micromamba is missing or failed, so the tests on PyTorch 2 will be skipped" >&2
  conda_install trainers python python=3.12 pytorch-cpu lightning transformers accelerate ||
    echo "micromamba is missing or failed, so the tests of the callbacks will be skipped" >&2
}

for_package() {
  apt_install rpm patchelf python3-pip python3-setuptools python3-wheel
}

for_cluster() {
  apt_install buildah debootstrap dbus git
}

for_platforms() {
  apt_install qemu-system-arm mmdebstrap lld flex bison bc dwarves
}

for_deep() {
  apt_install libclang-rt-dev
}

for_bench() {
  apt_install prometheus-process-exporter
}

for_leaks() {
  apt_install python3 util-linux
  conda_install leaks python python=3.12 pytorch-cpu lightning transformers accelerate jax \
    'jaxlib=*=cpu*' pandas pillow matplotlib-base || die "micromamba is missing or failed; it installs the jobs' libraries"
  conda_install natives python python=3.12 pytorch-cpu jax 'jaxlib=*=cpu*' tensorflow-cpu pyarrow \
    datasets av 'py-opencv=*=headless*' h5py tokenizers lxml jemalloc gperftools mimalloc ||
    die "micromamba failed to install the native libraries"
}

for_frameworks() {
  apt_install busybox-static libnuma1
  conda_install frameworks python python=3.12 ray-core jax 'jaxlib=*=cpu*' tensorflow-cpu pytorch-cpu \
    lightning accelerate openmpi || die "micromamba is missing or failed; it installs the frameworks"
}

for_lint() {
  apt_install git clang-format clang-tidy shellcheck mypy doctest-dev
  command -v ruff >/dev/null || conda_install ruff ruff ruff ||
    die "ruff is missing: install it, or micromamba to fetch it from conda-forge"
}

command -v apt-get >/dev/null || die "this script knows apt only; docs/platforms.md lists the packages"
(($# > 0)) || die "usage: $0 build|dev|demo|unit|test|package|cluster|deep|platforms|bench|leaks|frameworks|lint..."
for job in "$@"; do
  declare -F "for_$job" >/dev/null || die "unknown job '$job'; choose from build, dev, demo, unit, test, package, cluster, deep, platforms, bench, leaks, frameworks, lint"
  "for_$job"
done
