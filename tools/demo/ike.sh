#!/usr/bin/env bash
# The demo with strongSwan, on config/examples/ike/psk.conf with certificates. tools/demo.sh runs it in a new
# network namespace. Gateway 2 gets another, since Linux has each gateway's address.
set -euo pipefail
# shellcheck source=tools/demo/network.sh
source "$(dirname "$0")/network.sh"

examples=$root/config/examples/ike
plugins=/usr/lib/ipsec/plugins
plugin=$bin/../strongswan/libstrongswan-warpseal.so
[[ -e $plugin ]] || fail "the plugin is not built; run deploy/strongswan/build.sh"
sites=([1]=site-a [2]=site-b)
namespaces=([1]=$$)

# example SITE: as that site needs it.
example() {
  local swap=''
  (($1 == 1)) || swap='s/site-a/@/g; s/site-b/site-a/g; s/@/site-b/g
    s/2\.1\b/@/g; s/2\.2\b/2.1/g; s/@/2.2/g; s/10\.1\./@/g; s/10\.2\./10.1./g; s/@/10.2./g'
  local files="certificate = \"$1/own.pem\"; private_key_file = \"$1/own.key\"; ca = \"ca.pem\";"
  sed -e "$swap" -e "s/an0/an$1/" -e "s|psk_file.*|$files|" "$examples/psk.conf"
}

# swan SITE ARGUMENT...
swan() {
  STRONGSWAN_CONF=$work/$1/strongswan.conf swanctl "${@:2}" --uri "unix://$work/$1/vici"
}

make_certificates() {
  pki --gen --type ecdsa --size 384 --outform pem >"$work/ca.key"
  pki --self --ca --in "$work/ca.key" --dn "CN=Demo CA" --outform pem >"$work/ca.pem"
  local site name
  for site in 1 2; do
    name=${sites[site]}.example
    mkdir "$work/$site"
    (umask 077 && pki --gen --type ecdsa --size 384 --outform pem >"$work/$site/own.key")
    pki --issue --type priv --in "$work/$site/own.key" --dn "CN=$name" --san "$name" \
      --cacert "$work/ca.pem" --cakey "$work/ca.key" --outform pem >"$work/$site/own.pem"
  done
}

start_charon() {
  cat >"$work/$1/strongswan.conf" <<END
charon {
  interfaces_use = ws-cipher
  load = warpseal random nonce openssl pem pkcs1 pkcs8 x509 pubkey hmac kdf kernel-netlink socket-default vici
  filelog {
    log {
      path = $work/charon-$1.log
      flush_line = yes
    }
  }
  plugins {
    warpseal {
      socket = $work/control-$1.sock
    }
    vici {
      socket = unix://$work/$1/vici
    }
  }
}
swanctl {
  load = pem pkcs1 pkcs8 x509 pubkey openssl
}
END
  # It alone sees the plugin, so nothing is installed.
  # shellcheck disable=SC2016
  STRONGSWAN_CONF=$work/$1/strongswan.conf nsenter --net="/proc/${namespaces[$1]}/ns/net" unshare --mount \
    sh -c 'mount --bind "$0" "$1" && exec charon-systemd' "$work/plugins" "$plugins" &
  await "charon $1" test -S "$work/$1/vici"
}

is_up() {
  "$bin/warpseal" status --config "$work/$1.conf" | grep ' up  ' >/dev/null
}

rekeys() {
  grep -c 'outbound CHILD_SA' "$work/charon-1.log" || true
}

has_rekeyed() {
  (($(rekeys) >= $1))
}

step "Two hosts, two gateways, two charons, and certificates from a new authority"
make_network
make_namespace
namespaces[2]=$!
for link in lan2 wan2; do ip link set "$link" netns "${namespaces[2]}"; done
for link in lo lan2 wan2; do nsenter --net="/proc/${namespaces[2]}/ns/net" ip link set "$link" up; done
mkdir "$work/plugins"
cp "$plugins"/*.so "$work/plugins/"
cp "$plugin" "$work/plugins/" # over one that is installed
make_certificates
for site in 1 2; do
  metrics_ports[site]=$(free_port)
  {
    echo "state_dir = \"state-$site\";  control_socket = \"control-$site.sock\";"
    echo "metrics = { listen = \"127.0.0.1:${metrics_ports[site]}\"; };"
    example "$site"
  } >"$work/$site.conf"
  run_gateway "$site" nsenter --net="/proc/${namespaces[site]}/ns/net"
  start_charon "$site"
done

step "The tunnel starts by itself, and host A pings host B"
for site in 1 2; do await "the tunnel" is_up "$site"; done
grep -E 'successful|established' "$work/charon-1.log" | cut -d' ' -f2-
on_host 1 ping -c 3 -i 0.3 -w 20 10.2.0.2

step "Five rekeys under 200 pings"
on_host 1 ping -q -c 200 -i 0.01 -W 5 10.2.0.2 >"$work/pings" &
pings=$!
for count in 1 2 3 4 5; do
  sleep 0.2
  swan 1 --rekey --child site-b >/dev/null
  await "a rekey" has_rekeyed "$count"
done
wait "$pings"
grep 'outbound CHILD_SA' "$work/charon-1.log" | cut -d' ' -f2-
grep ' 0% packet loss' "$work/pings" || fail "pings were lost: $(cat "$work/pings")"

send_file
step "The status of gateway 1"
"$bin/warpseal" status --config "$work/1.conf"
show_metrics "virtual Ethernet, which limits the speed"
stop_gateways
