#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to ctest.
set -euo pipefail
# shellcheck source=tools/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

install_packages "${build_packages[@]}" "${demo_packages[@]}" python3-pytest python3-scapy \
  python3-cryptography python3-matplotlib qemu-system-x86 busybox-static cpio kmod xz-utils zstd \
  libcharon-extra-plugins nftables keepalived bird2 frr prometheus systemd dpkg-dev file debootstrap \
  gettext-base "clang-$clang_version" "libclang-rt-$clang_version-dev"
install_python_packages "$root/.deps/grafana" -r "$root/deploy/grafana/requirements.txt"
"$root/deploy/strongswan/build.sh"
"$root/tests/system/unpack-kernel.sh" "$root/.deps/guest-kernel"
build all
# Many tests mostly wait. Those that compute take two of these slots (tests/CMakeLists.txt).
slots=$((2 * $(nproc)))
ctest --test-dir "$root/build" --output-on-failure --no-tests=error --parallel "$slots" "$@"
