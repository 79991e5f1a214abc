"""Route-based tunnels on one gateway: their interfaces, and routes from Linux and the socket."""

import json
import signal

import pytest
from routing import await_paths, needs_routing, paths_to, route_command
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

pytestmark = needs_routing
ONE, TWO = "tunnel-1", "tunnel-2"


def ip(*lines):
    run("ip", "-batch", "-", input="\n".join(lines))


def link(name):
    shown = run("ip", "-json", "address", "show", name, check=False).stdout
    return json.loads(shown)[0] if shown else None


def addresses_of(name):
    return {own["local"] for own in link(name)["addr_info"] if own["scope"] == "global"}


def start(bed, settings=""):
    bed.cable("wan1", "wan2")
    host = bed.host(1, ipv6=True)
    tunnels = [Tunnel(number, ipv6=True, route_based=True) for number in (1, 2)]
    ports = {
        "plain": 'addresses = ["10.1.0.1/16", "2001:db8:1::1/64"]; host_interface = "ws-plain";',
        "cipher": 'addresses = ["192.0.2.1/24"]; host_interface = "ws-cipher";',
    }
    gateway = Gateway(bed, 1, tunnels, ENGINE + settings, **ports).start()
    wait_for(lambda: all("LOWER_UP" in link(name)["flags"] for name in ("ws1", "ws2")))
    return gateway, tunnels, host


def test_interfaces_follow_the_tunnels_and_the_link(bed):
    gateway, tunnels, _ = start(bed)
    assert (link("ws1")["mtu"], addresses_of("ws1")) == (1446, {"169.254.1.1", "fd00:1::1"})
    ip("link set wan2 down")
    wait_for(lambda: "NO-CARRIER" in link("ws1")["flags"])
    ip("link set wan2 up", "link set ws1 down", "link set ws1 up", "link delete ws2")
    wait_for(lambda: "LOWER_UP" in link("ws1")["flags"] and "fd00:1::1" in addresses_of("ws1"))
    wait_for(lambda: link("ws2") and len(addresses_of("ws2")) == 2)

    index = link("ws1")["ifindex"]
    tunnels[0].settings = "path_mtu = 1400;"
    ip("link add ws4 type veth peer name other")
    gateway.configure([tunnels[0], *(Tunnel(n, route_based=True) for n in (3, 4))])
    gateway.reload()
    assert link("ws2") is None
    wait_for(lambda: link("ws3") and addresses_of("ws3") == {"169.254.3.1"})
    assert (link("ws1")["ifindex"], link("ws1")["mtu"]) == (index, 1346)
    gateway.await_log('tunnel "tunnel-4": interface ws4: cannot create it')
    ip("link delete ws4")
    wait_for(lambda: link("ws4"))
    gateway.stop()
    assert [link(f"ws{n}") for n in (1, 3, 4)] == [None] * 3


@pytest.mark.parametrize("version", [4, 6])
def test_linux_routes_are_followed(bed, version):
    gateway, _, _ = start(bed)
    wide, net, host = {
        4: ("10.8.0.0/13", "10.9.0.0/16", "10.9.0.9"),
        6: ("2001:db8:8::/45", "2001:db8:9::/48", "2001:db8:9::9"),
    }[version]
    one, two = ({4: f"169.254.{n}.2", 6: f"fd00:{n}::2"}[version] for n in (1, 2))
    router = {4: "10.1.0.2", 6: "2001:db8:1::2"}[version]
    ip("link add other type veth peer name another", "link set other up")
    steps = [
        (f"add {wide} dev ws2", [TWO]),
        (f"add {net} via {one} metric 20", [ONE]),
        (f"add {net} via {two} metric 10", [TWO]),
        (f"delete {net} metric 10", [ONE]),
        (
            f"replace {net} metric 20 nexthop via {one} weight 3 nexthop via {two}",
            [f"{ONE}*3", TWO],
        ),
        (f"replace blackhole {net} metric 20", ["blackhole"]),
        (f"replace unreachable {net} metric 20", ["unreachable"]),
        (f"replace {net} via {router} metric 20", [router]),
        (f"replace {net} dev other metric 20", [TWO]),
        (f"replace {net} via {one} metric 20", [ONE]),
        (f"replace throw {net} metric 20", [TWO]),
        (f"replace {net} via {one} metric 20", [ONE]),
        (f"append {net} via {two} metric 20", {4: [ONE], 6: [ONE, TWO]}[version]),
        (f"delete {wide}", {4: [ONE], 6: [ONE, TWO]}[version]),
        (f"delete {net} via {one} metric 20", [TWO]),
        (f"add {net} dev ws1 table 77", [TWO]),
        (f"delete {net} via {two} metric 20", []),
        (f"add {net} dev ws1", [ONE]),
    ]
    for change, paths in steps:
        ip(f"route {change}")
        await_paths(gateway, host, *paths)
    ip("link set ws1 down")  # for IPv4, Linux sends no message about the route
    await_paths(gateway, host)


def test_next_hop_objects_are_followed(bed):
    gateway, _, _ = start(bed)
    run("sh", "-c", "echo 0 > /proc/sys/net/ipv4/nexthop_compat_mode")
    ip("nexthop add id 1 via 169.254.1.2 dev ws1", "nexthop add id 2 via fd00:2::2 dev ws2")
    ip("link add other type veth peer name another", "link set other up", "link set another up")
    steps = [
        (["nexthop add id 9 group 1,2/2", "route add 10.9.0.0/16 nhid 9"], [f"{ONE}*2", TWO]),
        (["nexthop replace id 9 group 1/2"], [ONE, TWO]),
        (["nexthop delete id 2"], [ONE]),
        (["nexthop replace id 1 blackhole"], ["blackhole"]),
        (["nexthop replace id 1 dev other"], []),
        (["route replace 10.9.0.0/16 nhid 9", "nexthop replace id 1 dev ws2"], [TWO]),
        (["link set wan2 down"], []),
    ]
    for changes, paths in steps:
        ip(*changes)
        await_paths(gateway, "10.9.0.9", *paths)
    wait_for(lambda: gateway.metric('routes{vrf="main"}') == 6)


def test_routes_by_the_cipher_port_stay_on_the_cipher_side(bed):
    gateway, _, _ = start(bed)
    ip("route add 203.0.113.0/24 via 192.0.2.9", "route add blackhole 203.0.113.9")
    await_paths(gateway, "203.0.113.9", "blackhole")
    assert paths_to(gateway, "203.0.113.9", "cipher") == ["192.0.2.9"]
    assert paths_to(gateway, "203.0.113.8") == []


def test_each_vrf_learns_from_its_table_and_only_by_its_tunnels(bed):
    gateway, tunnels, _ = start(bed, 'vrfs = ( { name = "red"; table = 1000; } );')
    tunnels[1].settings = 'vrf = "red";'
    gateway.configure(tunnels)
    gateway.reload()
    ip("route add 10.9.0.0/16 dev ws2", "route add 10.9.0.0/16 dev ws1 table 1000")
    ip("route add 10.8.0.0/13 dev ws1", "route add 10.8.0.0/13 dev ws2 table 1000")
    await_paths(gateway, "10.9.0.9", TWO, vrf="red")
    assert paths_to(gateway, "10.9.0.9") == [ONE]
    assert gateway.metric('routes{vrf="red"}') == 3


def test_linux_gets_no_tenant_link_and_no_address_twice(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    tunnels = [Tunnel(1, route_based=True), Tunnel(2, route_based=True, settings='vrf = "red";')]
    plain = """addresses = ["10.1.0.1/16"]; host_interface = "ws-plain";
      subinterfaces = ( { vlan = 7; vrf = "red"; addresses = ["10.7.0.1/16"]; } );"""
    gateway = Gateway(bed, 1, tunnels, ENGINE + 'vrfs = ( { name = "red"; } );', plain=plain)
    gateway.config.write_text(gateway.config.read_text().replace("169.254.2.", "169.254.1."))
    gateway.start().await_log('tunnel "tunnel-2": another VRF has 169.254.1.1 too')
    assert addresses_of("ws-plain") == {"10.1.0.1"}
    for name in ("ws2", "ws1"):
        run("ping", "-c3", "-i0.1", "-w1", "-I", name, "169.254.1.2", check=False)
    wait_for(lambda: gateway.metric(f'tunnel_packets_total{{tunnel="{ONE}"') >= 3)
    assert gateway.metric(f'tunnel_packets_total{{tunnel="{TWO}"') == 0


def test_an_overrun_and_the_limit_lose_no_route_for_good(bed):
    gateway, tunnels, _ = start(bed, "max_learnt_routes = 70000;")
    ip("route add 10.9.0.0/16 dev ws1")
    await_paths(gateway, "10.9.0.9", ONE)
    own = gateway.metric('routes{vrf="main"}') - 1
    nets = [f"{20 + n // 65536}.{n // 256 % 256}.{n % 256}.0/24" for n in range(80000)]
    dumps = gateway.metric("route_dumps_total")
    gateway.process.send_signal(signal.SIGSTOP)
    ip(*(f"route add {net} dev ws2" for net in nets), "route delete 10.9.0.0/16")
    gateway.process.send_signal(signal.SIGCONT)
    await_paths(gateway, "10.9.0.9")
    assert gateway.metric("route_dumps_total") > dumps
    assert gateway.metric("routes_refused_total") >= 10000
    gateway.await_log("raise max_learnt_routes")

    ip(*(f"route delete {net}" for net in nets[:77000]))
    await_paths(gateway, nets[-1][:-3], TWO)
    wait_for(lambda: gateway.metric('routes{vrf="main"}') == own + 3000)
    shown = [
        json.loads(line) for line in route_command(gateway, "show", "--json").stdout.splitlines()
    ]
    assert [route["to"] for route in shown if route["source"] == "linux"] == nets[77000:]

    gateway.preamble += "learn_routes = false;"
    gateway.configure(tunnels)
    gateway.reload()
    wait_for(lambda: gateway.metric('routes{vrf="main"}') == own)


def test_the_command_changes_and_explains_routes(bed):
    gateway, _, host = start(
        bed, 'routes = ( { to = "10.2.0.0/16"; tunnel = "tunnel-1"; metric = 5; } );'
    )
    route_command(gateway, "add", "10.2.0.0/16", "--tunnel", TWO)
    route_command(gateway, "add", "10.3.0.0/16", "--type", "unreachable")
    assert route_command(gateway, "get", "10.2.0.9").stdout.splitlines() == [
        "10.2.0.9 in VRF main",
        "  10.2.0.0/16          added     metric 0     tunnel tunnel-2",
        "  10.2.0.0/16          static    metric 5     tunnel tunnel-1",
    ]
    assert "Host Unreachable" in run(*host, "ping", "-c1", "-w5", "10.3.0.9", check=False).stdout

    bed.spawn(*host, "ping", "-qi0.1", "-w30", "10.2.0.9")
    traced = run(BIN / "warpseal", "trace", "-n1", "--socket", gateway.socket, "icmp").stdout
    assert "  route    10.2.0.0/16\n  tunnel   tunnel-2\n" in traced

    route_command(gateway, "delete", "10.2.0.0/16", "--tunnel", TWO)
    assert paths_to(gateway, "10.2.0.9") == [ONE]
    refusals = {
        "was not added at run time": f"delete 10.2.0.0/16 --tunnel {ONE}",
        "no tunnel of that name": "add 10.4.0.0/16 --tunnel nowhere",
        "no VRF of that name": "show --vrf blue",
        "has no route to 10.4.0.9": "get 10.4.0.9",
        "give PORT SUBNET VIA": "add 10.4.0.0/16",
    }
    for complaint, words in refusals.items():
        done = route_command(gateway, *words.split(), check=False)
        assert (done.returncode != 0, complaint in done.stderr) == (True, True), done.stderr
