#!/usr/bin/env bash
# Builds the packages warpseal and warpseal-strongswan into build/, for this release of this
# distribution.
set -euo pipefail
# shellcheck source=tools/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

install_packages dpkg-dev file
build warpseald warpseal warpseal-bench
"$root/deploy/strongswan/build.sh"
cd "$root/build"
rm -f warpseal-strongswan_*.deb # which may be for an earlier strongSwan
cpack
cpack --config strongswan/CPackConfig.cmake
