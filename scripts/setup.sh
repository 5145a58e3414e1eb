#!/usr/bin/env bash
# Gets what is missing for one job, and says what that is.
#
#   scripts/setup.sh build|test|lint          programs and libraries; each includes those before it
#   scripts/setup.sh sanitize                 what `test` does, clang, its sanitizers and libFuzzer
#   scripts/setup.sh aarch64                  what `build` does, a cross compiler and an emulator
#   scripts/setup.sh venv FOLDER REQUIREMENTS  a Python environment, which also sees the packages of
#                          [BASE]              the environment BASE
#
# Packages are installed with apt where that is allowed, and otherwise unpacked into build/packages,
# where CMake and the Makefile look. Without apt, CMake downloads the libraries itself.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=$PWD/build/packages
compiler=${CXX:-c++}
python=${PYTHON:-python3}
missing=()
export PATH=$PATH:$packages/usr/bin

say() { echo "setup: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }
python_can() { "$python" -c "$1" 2>/dev/null; }

# Each `need_*` takes something to look for, then the Debian packages that provide it.

need_program() { have "$1" || missing+=("${@:2}"); }

need_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
    "$compiler" -E -x c++ -I "$packages/usr/include" - &>/dev/null || missing+=("${@:2}")
}

may_install() { have apt-get && { ((EUID == 0)) || sudo --non-interactive true 2>/dev/null; }; }

# The tests run the GPU kernels on PoCL, which is OpenCL on the CPU. It works only when installed.
need_opencl() {
  if compgen -G '/etc/OpenCL/vendors/pocl*.icd' >/dev/null; then return; fi
  if may_install; then
    missing+=(ocl-icd-libopencl1 pocl-opencl-icd)
  else
    say "without pocl-opencl-icd or another OpenCL driver, the OpenCL tests are skipped"
  fi
}

# The tests open the report's page in Chromium. Ubuntu has no such package.
need_browser() {
  if have chromium-headless-shell; then return; fi
  if may_install && grep --quiet --no-messages '^ID=debian' /etc/os-release; then
    missing+=(chromium-headless-shell)
  else
    say "without chromium-headless-shell, the tests of the report's page are skipped"
  fi
}

need_sanitizers() {
  local clang=${CLANG:-clang++-19}
  need_program "$clang" clang-19
  [[ -f $("$clang" -print-file-name="libclang_rt.fuzzer-$(uname -m).a" 2>/dev/null) ]] ||
    missing+=(libclang-rt-19-dev)
  need_program "${clang/clang++/llvm-symbolizer}" llvm-19
}

need_python() {
  if ! have "$python"; then
    missing+=(python3 python3-dev python3-venv)
    return
  fi
  python_can 'import ensurepip' || [[ $(unpacked_pip) ]] || missing+=(python3-venv)
  local headers
  headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $headers/Python.h || -f $packages$headers/Python.h ]] || missing+=(python3-dev)
}

find_missing() {
  need_program "$compiler" g++
  need_program cmake cmake
  need_program ninja ninja-build
  need_program ccache ccache
  need_header CLI/CLI.hpp libcli11-dev
  need_header CL/cl.h opencl-c-headers
  need_header fmt/format.h libfmt-dev
  need_header hwy/highway.h libhwy-dev
  need_header nlohmann/json.hpp nlohmann-json3-dev
  need_header protozero/pbf_reader.hpp libprotozero-dev
  need_header stb/stb_image.h libstb-dev
  need_header zlib.h zlib1g-dev
  [[ $1 != build ]] || return 0

  if [[ $1 == aarch64 ]]; then
    need_program aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
    need_program qemu-aarch64 qemu-user
    [[ -d /usr/src/googletest || -d $packages/usr/src/googletest ]] || missing+=(googletest)
    return
  fi

  need_header gmock/gmock.h libgmock-dev libgtest-dev
  need_program pkg-config pkg-config
  need_opencl
  need_browser
  need_python
  [[ $1 != test ]] || return 0

  if [[ $1 == sanitize ]]; then
    need_sanitizers
    return
  fi

  need_program git git
  need_program clang-format-19 clang-format-19
  need_program clang-tidy-19 clang-tidy-19
}

install_with_apt() {
  say "installing ${missing[*]}"
  local apt=("$@" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update || say "some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# apt works on lists and a cache of our own, and so needs no privilege.
unpack_with_apt() {
  say "unpacking ${missing[*]} into build/packages"
  local state=$packages/apt archive
  local apt=(apt-get -qq -o Debug::NoLocking=true
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache")
  mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
  "${apt[@]}" update || say "some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends --download-only --reinstall "${missing[@]}"
  for archive in "$state"/cache/archives/*.deb; do dpkg --extract "$archive" "$packages"; done
  rm -r "$state"
  # Debian's pyconfig.h only forwards to the architecture's own, on the system's include path.
  local header
  for header in $(cd "$packages" && compgen -G 'usr/include/*-linux-gnu/python3*/pyconfig.h'); do
    cp "$packages/$header" "$packages/usr/include/${header#*-linux-gnu/}"
  done
}

install_without_apt() {
  local package tools=()
  for package in "${missing[@]}"; do
    case $package in
      cmake | ninja-build) tools+=("${package%-build}") ;;
      ccache | lib*-dev | nlohmann-json3-dev | opencl-c-headers | zlib1g-dev) ;;
      *) die "please install what Debian calls $package" ;;
    esac
  done
  ((${#tools[@]})) || return 0
  say "installing ${tools[*]} from PyPI into build/packages"
  create_venv "$packages/usr"
  "$packages/usr/bin/python" -m pip install --quiet "${tools[@]}"
}

install_missing() {
  if ! have apt-get; then
    install_without_apt
  elif ((EUID == 0)); then
    install_with_apt
  elif sudo --non-interactive true 2>/dev/null; then
    install_with_apt sudo
  elif [[ " ${missing[*]} " =~ \ (g\+\+[^ ]*|python3)\  ]]; then
    die "only root can install ${BASH_REMATCH[1]}: run 'sudo apt-get install ${missing[*]}'"
  elif [[ ${missing[*]} != ccache ]]; then  # It only saves time, so it isn't worth a download alone.
    unpack_with_apt
  fi
}

unpacked_pip() { compgen -G "$packages/usr/share/python-wheels/pip-*.whl"; }

# Debian's Python can't put pip into an environment without python3-venv, but pip's wheel can.
create_venv() {
  if python_can 'import ensurepip'; then
    "$python" -m venv "$1"
  else
    "$python" -m venv --without-pip "$1"
    "$1/bin/python" "$(unpacked_pip)/pip" install --quiet pip
  fi
}

site_packages() { "$1/bin/python" -c 'import site; print(site.getsitepackages()[0])'; }

# The copy of the requirements is written last, and so marks an environment as complete.
update_venv() {
  local folder=$1 requirements=$2 base=${3:-}
  if cmp --silent "$requirements" "$folder/requirements.txt"; then return; fi
  say "installing $requirements into $folder"
  [[ -x $folder/bin/pip ]] || create_venv "$folder"
  [[ -z $base ]] || site_packages "$base" >"$(site_packages "$folder")/base.pth"
  "$folder/bin/python" -m pip install --quiet --requirement "$requirements"
  cp "$requirements" "$folder/requirements.txt"
}

case ${1:-} in
  build | test | lint | sanitize | aarch64)
    find_missing "$1"
    if ((${#missing[@]})); then install_missing; fi
    ;;
  venv) update_venv "${@:2}" ;;
  *) die "usage: $0 build | test | lint | sanitize | aarch64 | venv FOLDER REQUIREMENTS [BASE]" ;;
esac
