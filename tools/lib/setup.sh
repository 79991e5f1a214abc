# shellcheck shell=bash
# Installs packages and builds. For the scripts in tools/ and .ci/ to source.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

build_packages=(
  g++ cmake ninja-build pkg-config libdpdk-dev libconfig++-dev libspdlog-dev prometheus-cpp-dev
  libipsec-mb-dev libssl-dev zlib1g-dev libcli11-dev nlohmann-json3-dev libgtest-dev libgmock-dev
  libcrypto++-dev libpcap-dev libmnl-dev libcivetweb-dev libmicrohttpd-dev libsystemd-dev libxdp-dev
)
# shellcheck disable=SC2034  # for the scripts that source this
demo_packages=(iproute2 ethtool iputils-ping iperf3 tcpdump netcat-openbsd curl openssl)
# shellcheck disable=SC2034
strongswan_packages=(
  charon-systemd strongswan-swanctl strongswan-pki libstrongswan-standard-plugins
)

# For the sanitizers and the fuzzer. Debian 13 has no clang 16.
clang_version=16
# shellcheck disable=SC2034
[[ $(cat /etc/debian_version 2>/dev/null) != 13* ]] || clang_version=19

fail() {
  echo "error: $*" >&2
  exit 1
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that you have the likes of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# install_python_packages FOLDER REQUIREMENT...: into a virtual environment of their own.
install_python_packages() {
  install_packages python3-venv ca-certificates
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# build TARGET...
build() {
  install_packages "${build_packages[@]}"
  local generator=(-G Ninja)
  [[ ! -e $root/build/CMakeCache.txt ]] || generator=()
  cmake -S "$root" -B "$root/build" "${generator[@]}" --log-level=NOTICE
  cmake --build "$root/build" --parallel "$(nproc)" --target "$@"
}
