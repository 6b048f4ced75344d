# Sourced by the scripts: installs missing packages and builds. All its output goes to stderr.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_packages=(libc6-dev ninja-build pkg-config libcjson-dev libxxhash-dev
  libfp16-dev libdlpack-dev libffi-dev ocl-icd-opencl-dev pocl-opencl-icd libprotobuf-c-dev
  protobuf-c-compiler libonnx-dev)
test_packages=(libcmocka-dev libopenblas-dev libfftw3-dev python3-pytest python3-numpy
  libonnx-testdata python3-onnx dpkg-dev file git)
targets=(all)

# Nothing could be checked, which is sweep-runner's status 3.
fail() {
  echo "$0: $*" >&2
  exit 3
}

# Without dpkg, CMake is left to say what is missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local missing=() package as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install: ${missing[*]}"
}

# build FOLDER [CMAKE_OPTION...] says nothing more unless it fails. Builds take turns on a folder.
build() {
  local folder=$1 generator=()
  shift
  mkdir -p "$folder"
  if [[ ! -e $folder/CMakeCache.txt ]]; then
    echo "Building into $folder" >&2
    generator=(-G Ninja)
  fi
  (
    flock 9
    if (($# > 0)) || [[ ! -x $folder/bin/sweep-runner ]]; then
      cmake -S "$root" -B "$folder" "${generator[@]}" "$@" || exit
    fi
    cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]}"
  ) 9>"$folder/lock" >"$folder/log" 2>&1 || {
    cat "$folder/log" >&2
    fail "the build failed"
  }
}
