#!/usr/bin/env bash
# unpack-kernel.sh FOLDER: unpacks the distribution's kernel there, for QEMU. Nothing is installed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
folder=$1
[[ ! -d $folder ]] || exit 0
if ! command -v apt-get >/dev/null; then
  echo "No apt-get, so no kernel for the Linux peer test, which will be skipped." >&2
  exit 0
fi

work=$folder.partial
rm -rf "$work"
mkdir -p "$work/lists/partial" "$work/root"
cd "$work"
# Package lists of its own: the system's may be stale, and refreshing those takes root.
options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
apt-get "${options[@]}" update -qq 2> >(grep -v '^rm: ' >&2)

needed_by() {
  apt-cache "${options[@]}" depends "$1" | awk -v want="$2" '$1 ~ /Depends/ && $2 ~ want {print $2}'
}
meta=linux-image-cloud-amd64
if grep -qi ubuntu /etc/os-release; then meta=linux-image-virtual; fi
image=$(needed_by "$meta" '^linux-image-[0-9]')
mapfile -t parts < <(needed_by "$image" '^linux-(modules|binary)-[0-9]')
apt-get "${options[@]}" download -qq "$image" "${parts[@]}"
for package in *.deb; do dpkg-deb -x "$package" root; done

[[ -e root/lib ]] || ln -s usr/lib root/lib
depmod -b root "${image#linux-image-}"
mv root "../$(basename "$folder")"
cd ..
rm -rf "$(basename "$work")"
