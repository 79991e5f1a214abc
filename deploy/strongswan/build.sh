#!/usr/bin/env bash
# Builds the charon plugin into build/strongswan, and with --install installs it. strongSwan has no
# development package, so the headers come from the distribution's source package.
set -euo pipefail
# shellcheck source=tools/lib/setup.sh
source "$(dirname "$0")/../../tools/lib/setup.sh"

[[ $# == 0 || $* == --install ]] || fail "usage: deploy/strongswan/build.sh [--install]"
command -v apt-get >/dev/null ||
  fail "this is not Debian or Ubuntu; run cmake on deploy/strongswan with -DSTRONGSWAN_SOURCE=..."
install_packages gcc libc6-dev make cmake ninja-build pkg-config bzip2 dpkg-dev libjansson-dev \
  "${strongswan_packages[@]}"

version=$(dpkg-query -W -f '${source:Upstream-Version}' strongswan-libcharon)
revision=$(dpkg-query -W -f '${source:Version}' strongswan-libcharon)
headers=$root/.deps/strongswan-$revision

# With the distribution's patches, since they may change the headers. If the installed revision has
# left the archive, another of that version has to do.
fetch_headers() {
  local work=$headers.partial
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/sources"
  cd "$work"
  local list
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ -f $list ]] || continue
    grep -qiE 'debian|ubuntu' "$list" || continue
    sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"sources/$(basename "$list")"
  done
  local options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Dir::Etc::SourceList=/dev/null
    -o "Dir::Etc::SourceParts=$PWD/sources" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update -qq >update.log 2>&1 || true # other repositories may have no sources
  local candidate
  for candidate in "$revision" $(apt-cache "${options[@]}" showsrc strongswan | awk '$1 == "Version:" {print $2}'); do
    [[ $candidate == "$version"-* ]] || continue
    apt-get "${options[@]}" source -qq "strongswan=$candidate" >>update.log 2>&1 && break
  done
  [[ -d strongswan-$version ]] ||
    fail "apt has no source of strongSwan $version; see $work/update.log"
  (cd "strongswan-$version" && ./configure --disable-defaults >configure.log)
  mv "strongswan-$version" "$headers"
  cd "$root"
  rm -rf "$work"
}

[[ -d $headers ]] || fetch_headers
cmake -S "$root/deploy/strongswan" -B "$root/build/strongswan" -G Ninja --log-level=NOTICE \
  -DCMAKE_BUILD_TYPE=Release -DSTRONGSWAN_SOURCE="$headers"
cmake --build "$root/build/strongswan"
(($#)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" cmake --install "$root/build/strongswan"
"${as_root[@]}" sh "$root/deploy/strongswan/debian/postinst" configure
echo "Installed. strongSwan now gives all its SAs to warpseald."
