"""BIRD and FRR on the interfaces of two gateways, and on a host port."""

import pytest
from routing import await_paths, needs_routing, start_bird, start_frr
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

pytestmark = needs_routing
BOTH = ("tunnel-1", "tunnel-2")


@pytest.fixture
def sites(bed):
    bed.cable("wan1", "wan2")
    tunnels = [Tunnel(number, ipv6=True, route_based=True) for number in (1, 2)]
    hosts = [bed.host(site, ipv6=True) for site in (1, 2)]
    plain = 'addresses = ["10.1.0.1/16", "2001:db8:1::1/64"]; host_interface = "ws-plain";'
    gateways = [Gateway(bed, 1, tunnels, ENGINE, plain=plain), Gateway(bed, 2, tunnels, ENGINE)]
    gateways[1].inside = bed.isolate("lan2", "wan2")
    return hosts, [gateway.start() for gateway in gateways]


def ospf(router, interfaces, own):
    """`own` has an IPv4 and an IPv6 prefix to announce, or nothing."""
    conf = f"router id 0.0.0.{router}; protocol device {{ scan time 1; }};"
    for channel, version, prefix in zip(("ipv4", "ipv6"), ("v2", "v3"), own, strict=True):
        conf += f"""
          protocol static {{ {channel}; {f"route {prefix} unreachable;" if prefix else ""} }};
          protocol kernel {{ merge paths on; {channel} {{ export where source != RTS_STATIC; }}; }};
          protocol ospf {version} {{
            ecmp on; {channel} {{ import all; export where source = RTS_STATIC; }};
            area 0 {{ interface {interfaces} {{ hello 1; dead 8; wait 2; retransmit 2; }}; }};
          }};"""
    return conf


def test_ospf_runs_in_tunnels_and_on_a_host_port(bed, sites):
    hosts, gateways = sites
    start_bird(bed, "lan", ospf(3, '"host1"', ("172.16.0.0/24", "2001:db8:16::/48")), hosts[0])
    start_bird(bed, 1, ospf(1, '"ws1", "ws2", "ws-plain"', ("", "")))
    far = ospf(2, '"ws*"', ("10.2.0.0/16", "2001:db8:2::/48"))
    start_bird(bed, 2, far, gateways[1].inside)
    run(*hosts[0], "ip", "link", "set", "lo", "up")
    for near, far in (("172.16.0.9", "10.2.0.2"), ("2001:db8:16::9", "2001:db8:2::2")):
        run(*hosts[0], "ip", "address", "add", near, "dev", "lo")
        await_paths(gateways[0], far, *BOTH, seconds=60)
        await_paths(gateways[1], near, *BOTH, seconds=60)
        run(*hosts[1], "ping", "-c1", "-i0.2", "-w30", near)


def test_frr_with_next_hop_objects_against_bird(bed, sites):
    hosts, gateways = sites
    sessions = "".join(
        f"""protocol bgp t{n} {{ local 169.254.{n}.2 as 65002; neighbor 169.254.{n}.1 as 65001;
          connect delay time 1; connect retry time 1; error wait time 1, 2; ttl security on;
          ipv4 {{ import all; export where source = RTS_STATIC; }}; }};"""
        for n in (1, 2)
    )
    conf = f"""router id 0.0.0.2; protocol device {{ scan time 1; }};
      protocol static {{ ipv4; route 10.2.0.0/16 unreachable; }};
      protocol kernel {{ merge paths on; ipv4 {{ export where source = RTS_BGP; }}; }};
      {sessions}"""
    birdc = start_bird(bed, 2, conf, gateways[1].inside)
    settings = ("remote-as 65002", "ttl-security hops 1", "timers connect 1")
    lines = ["router bgp 65001", "bgp router-id 0.0.0.1", "no bgp ebgp-requires-policy"]
    lines += [f"neighbor 169.254.{n}.2 {setting}" for n in (1, 2) for setting in settings]
    start_frr(bed, "bgpd", "\n".join([*lines, "address-family ipv4", "network 10.1.0.0/16", ""]))

    await_paths(gateways[0], "10.2.0.2", *BOTH, seconds=60)
    await_paths(gateways[1], "10.1.0.2", *BOTH, seconds=60)
    assert "nhid" in run("ip", "route", "show", "10.2.0.0/16").stdout
    bed.copy_over_tcp(hosts[0], hosts[1], "10.2.0.2", size=1 << 20)
    run(*birdc, "disable", "t1")
    await_paths(gateways[0], "10.2.0.2", "tunnel-2")
    bed.copy_over_tcp(hosts[1], hosts[0], "10.1.0.2", size=1 << 20)

    # Linux reaches the far side, but a peer reaches none of its services.
    run("ping", "-c1", "-i0.2", "-w30", "-s3000", "169.254.2.2")
    run("ping", "-c1", "-i0.2", "-w30", "-I", "10.1.0.1", "10.2.0.2")
    bed.spawn("nc", "-dl", 2222)
    wait_for(lambda: run("ss", "-Hltn", "sport = :2222").stdout)
    for own in ("169.254.2.1", "10.1.0.1"):
        assert run(*hosts[1], "nc", "-zw1", own, 2222, check=False).returncode == 1
    assert run(*gateways[1].inside, "nc", "-zw1", "169.254.2.1", 2222, check=False).returncode == 1
    assert gateways[0].metric('drops_total{reason="host_refused",direction="decrypt"') > 0

    run(*birdc, "disable", "t2")
    await_paths(gateways[0], "10.2.0.2")
    assert run(*hosts[0], "ping", "-c1", "-w1", "10.2.0.2", check=False).returncode == 1
