#!/usr/bin/env bash
# The demo with two route-based tunnels, and BIRD at each end. tools/demo.sh runs it in a new network
# namespace. Gateway 2 gets another, since Linux has each tunnel's addresses and routes.
set -euo pipefail
# shellcheck source=tools/demo/network.sh
source "$(dirname "$0")/network.sh"

namespaces=([1]=$$)

# tunnel SITE NUMBER
tunnel() {
  local own=$1 peer=$((3 - $1)) key
  for key in "$work"/{1,2}-"$2".key; do [[ -e $key ]] || openssl rand -hex 36 >"$key"; done
  cat <<END
{ name = "tunnel-$2";  local = "192.0.2.$own";  remote = "192.0.2.$peer";  suite = "aes256gcm16";
  interface = { name = "ws-tunnel$2"; addresses = ["169.254.$2.$own/30"]; };
  outbound = { spi = "0x${own}00$2"; key_file = "$own-$2.key"; };
  inbound  = { spi = "0x${peer}00$2"; key_file = "$peer-$2.key"; }; }
END
}

start_site() {
  local own=$1 peer=$((3 - $1)) number
  local inside=(nsenter --net="/proc/${namespaces[own]}/ns/net")
  begin_config "$own"
  cat >>"$work/$own.conf" <<END
ports = {
  plain  = { device = "net_af_packet0,iface=lan$own"; addresses = ["10.$own.0.1/24"]; };
  cipher = { device = "net_af_packet1,iface=wan$own"; addresses = ["192.0.2.$own/24"]; };
};
tunnels = ( $(tunnel "$own" 1), $(tunnel "$own" 2) );
END
  run_gateway "$own" "${inside[@]}"
  cat >"$work/bird-$own.conf" <<END
router id 10.$own.0.1;
protocol device { }
protocol kernel { merge paths on; ipv4 { export where source = RTS_BGP; }; }
protocol static site { ipv4; route 10.$own.0.0/24 unreachable; }
END
  for number in 1 2; do
    cat >>"$work/bird-$own.conf" <<END
protocol bgp tunnel$number {
  local 169.254.$number.$own as 6500$own;  neighbor 169.254.$number.$peer as 6500$peer;
  connect delay time 1;  connect retry time 1;  error wait time 1, 2;
  ipv4 { import all; export where proto = "site"; };
}
END
  done
  "${inside[@]}" bird -f -c "$work/bird-$own.conf" -s "$work/bird-$own.sock" 2>"$work/bird-$own.log" &
}

# has_paths SITE COUNT: to the other site.
has_paths() {
  local found
  found=$("$bin/warpseal" route get "10.$((3 - $1)).0.2" --config "$work/$1.conf" 2>/dev/null) || true
  (($(grep -o tunnel- <<<"$found" | wc -l) == $2))
}

await_paths() {
  local site
  for site in 1 2; do await "BGP at gateway $site" has_paths "$site" "$1"; done
  "$bin/warpseal" route show --vrf main --config "$work/1.conf"
}

step "Two hosts, and two gateways with two tunnels between them"
make_network
make_namespace
namespaces[2]=$!
for link in lo lan2 wan2; do
  [[ $link == lo ]] || ip link set "$link" netns "${namespaces[2]}"
  nsenter --net="/proc/${namespaces[2]}/ns/net" ip link set "$link" addrgenmode none up
done
for site in 1 2; do start_site "$site"; done

step "BGP runs in each tunnel, and gateway 1 learns a route by both"
await_paths 2

step "Sixteen TCP connections spread over the tunnels"
serve 5201 iperf3 --server --one-off >"$work/iperf3.log"
on_host 1 timeout 60 iperf3 --client 10.2.0.2 --time 3 --parallel 16 | grep -E 'SUM.*(sender|receiver)'
show_metrics "virtual Ethernet, which limits the speed"

step "Site 2 withdraws its route from tunnel 1"
birdc -s "$work/bird-2.sock" disable tunnel1 >/dev/null
await_paths 1
send_file
stop_gateways
