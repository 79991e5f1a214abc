"""Two daemons between Linux hosts: behind a narrow router, with jumbo frames, and at layer 2."""

import os
import re
import socket
import time
from pathlib import Path

import pytest
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

ALL_PROTOCOLS = 3


def ping(host, address, size, *options):
    return run(*host, "ping", "-c2", "-i0.05", "-w5", "-s", size, *options, address, check=False)


def add_router(bed, narrow_mtu):
    """Between wan1 and wan2, which are then on subnets of their own."""
    router = bed.namespace()
    for site, mtu in ((1, 1500), (2, narrow_mtu)):
        bed.cable(f"wan{site}", f"hop{site}")
        bed.move(f"hop{site}", router)
        for address in (f"198.18.{site}.9/24", f"2001:db8:f{site}::9/64", "fe80::9/64"):
            run(*router, "ip", "address", "add", address, "dev", f"hop{site}", "nodad")
        run(*router, "ip", "link", "set", f"hop{site}", "mtu", mtu, "up")
    for switch in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
        run(*router, "sh", "-c", f"echo 1 > /proc/sys/net/{switch}")


@pytest.mark.parametrize(("outer6", "udp", "inner_mtu"), [(False, True, 1318), (True, False, 1306)])
def test_the_path_mtu_is_learned_from_a_router(bed, outer6, udp, inner_mtu):
    add_router(bed, 1380)
    hosts = [bed.host(site, ipv6=True) for site in (1, 2)]
    ends = {n: f"2001:db8:f{n}::1" if outer6 else f"198.18.{n}.1" for n in (1, 2)}
    tunnel = Tunnel(ends=ends, settings=f"udp_encap = {udp};", ipv6=True)
    gateways = [
        Gateway(
            bed,
            site,
            [tunnel],
            f"""{ENGINE} routes = ({{ to = "0.0.0.0/0"; via = "198.18.{site}.9"; }},
                {{ to = "::/0"; via = "fe80::9"; port = "cipher"; }});""",
            cipher=f"""addresses = ["198.18.{site}.1/24", "2001:db8:f{site}::1/64"];
                mtu = {1500 if site == 1 else 1380};""",
        ).start()
        for site in (1, 2)
    ]
    bed.copy_over_tcp(hosts[0], hosts[1], "2001:db8:2::2", size=1 << 20)
    assert ping(hosts[0], "10.2.0.2", 1390, "-Mdo").returncode == 1
    wait_for(lambda: gateways[0].metric("tunnel_path_mtu_bytes") == 1380, 5)
    assert gateways[0].metric("tunnel_inner_mtu_bytes") == inner_mtu
    assert ping(hosts[0], "10.2.0.2", 1390, "-Mdo").returncode != 0
    assert f"mtu {inner_mtu}" in run(*hosts[0], "ip", "route", "get", "10.2.0.2").stdout
    bed.copy_over_tcp(hosts[1], hosts[0], "10.1.0.2", size=1 << 20)
    for address in ("10.2.0.2", "2001:db8:2::2"):
        wait_for(lambda to=address: ping(hosts[0], to, 3000).returncode == 0, 20)
    for gateway in gateways:
        assert gateway.metric('drops_total{reason="auth_failed"') == 0
        gateway.stop()


@pytest.mark.parametrize("path_mtu", [1500, 9216])
def test_jumbo_frames_on_linux_interfaces(bed, path_mtu):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(site) for site in (1, 2)]
    tunnels = [Tunnel(settings='df = "clear";')]
    for site, host in enumerate(hosts, 1):
        run(*host, "ip", "link", "set", f"host{site}", "mtu", 9000)
        run("ip", "link", "set", f"lan{site}", "mtu", 9000)
        run("ip", "link", "set", f"wan{site}", "mtu", path_mtu)
        plain = f'addresses = ["10.{site}.0.1/16"]; mtu = 9000;'
        cipher = f'addresses = ["192.0.2.{site}/24"]; mtu = {path_mtu};'
        Gateway(bed, site, tunnels, ENGINE, plain=plain, cipher=cipher).start()
    assert ping(hosts[0], "10.2.0.2", 9000 - 28, "-Mdo").returncode == 0
    bed.copy_over_tcp(hosts[0], hosts[1], "10.2.0.2", size=1 << 20)


def start_bridge(bed):
    bed.cable("wan1", "wan2")
    tunnels = [Tunnel(layer2=True)]
    for site in (1, 2):
        devices = (f"net_pcap0,iface=lan{site}", f"net_af_packet1,iface=wan{site}")
        Gateway(bed, site, tunnels, ENGINE, devices, plain="").start()


def test_one_subnet_spans_a_layer_2_tunnel(bed):
    server, client = (bed.host(site, address=False) for site in (1, 2))
    start_bridge(bed)
    run(*server, "ip", "address", "add", "10.9.0.1/24", "dev", "host1")
    leases, settings = bed.folder / "leases", bed.folder / "udhcpd.conf"
    leases.touch()
    settings.write_text(
        f"interface host1\nstart 10.9.0.77\nend 10.9.0.77\nlease_file {leases}\n"
        f"pidfile {bed.folder}/udhcpd.pid\n"
    )
    bed.spawn(*server, "busybox", "udhcpd", "-f", "-a", 10, settings)
    lease = run(
        *client, "busybox", "udhcpc", "-qnf", "-T1", "-t20", "-i", "host2", "-s", "/bin/true"
    )
    assert "lease of 10.9.0.77 obtained" in lease.stdout + lease.stderr
    run(*client, "ip", "address", "add", "10.9.0.77/24", "dev", "host2")
    assert "ttl=64" in ping(client, "10.9.0.1", 1472, "-Mdo").stdout
    assert ping(client, "10.9.0.1", 20000).returncode == 0
    bed.copy_over_tcp(client, server, "10.9.0.1")
    bed.copy_over_tcp(server, client, "10.9.0.77")


def test_frames_with_any_tags_and_type_cross_unchanged(bed):
    for site in (1, 2):
        bed.cable(f"lan{site}", f"host{site}")
    start_bridge(bed)
    addresses = bytes.fromhex("0180c2000000 020000000077")
    sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    sender.bind(("host1", 0))
    captured = bed.folder / "captured.pcap"
    kinds = ["0026", "88cc", "8100e00088b5", "88a8000a8100006488b5", "9100000188b5"]
    frames = [addresses + bytes.fromhex(kind) + os.urandom(1400) for kind in kinds]
    # tcpdump, because it puts back the tag that the kernel takes off.
    listen = f"tcpdump -Z root -i host2 --immediate-mode -c {len(frames)} -w {captured}".split()
    with (bed.folder / "tcpdump.log").open("w") as log:
        listener = bed.spawn(*listen, "ether src 02:00:00:00:00:77", stderr=log)
    wait_for(lambda: "listening" in (bed.folder / "tcpdump.log").read_text())
    for frame in frames:
        sender.send(frame)
    assert listener.wait(10) == 0
    assert [frame for frame in frames if frame not in captured.read_bytes()] == []


def test_a_healthy_gateway_drops_only_chatter(bed):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(site, ipv6=True) for site in (1, 2)]
    # Site 2 shares this namespace, whose Linux would answer its packets by way of ws0.
    Path("/proc/sys/net/ipv6/conf/lan2/disable_ipv6").write_text("1")
    tunnel = Tunnel(ipv6=True)
    plain = 'addresses = ["10.1.0.1/16", "2001:db8:1::1/64"]; host_interface = "ws0";'
    gateways = [
        Gateway(bed, 1, [tunnel], ENGINE, plain=plain).start(),
        Gateway(bed, 2, [tunnel], ENGINE).start(),
    ]
    # Each of these makes Linux run duplicate address detection and report its groups.
    for host, link in zip(hosts, ("host1", "host2"), strict=True):
        run(*host, "ip", "address", "add", "fe80::77/64", "dev", link)
        run(*host, "ping", "-c1", "-w1", "-I", link, "224.0.0.1", check=False)
    run("ip", "address", "add", "fe80::78/64", "dev", "ws0")
    run(*hosts[0], "ping", "-c1", "-w1", "10.1.0.77", check=False)
    for address in ("10.2.0.2", "2001:db8:2::2"):
        assert ping(hosts[0], address, 56).returncode == 0
    time.sleep(2)
    pages = "".join(gateway.page() for gateway in gateways)
    reasons = set(re.findall(r'^warpseal_drops_total{reason="(\w+)".* [1-9]\d*$', pages, re.M))
    assert "not_for_us" in reasons
    assert reasons <= {"not_for_us", "host_chatter"}


def test_host_addresses_reach_their_router_and_linux_learns_of_a_closed_port(bed):
    add_router(bed, 1500)
    hosts = [bed.host(site) for site in (1, 2)]
    tunnel = Tunnel(ends={site: f"198.18.{site}.1" for site in (1, 2)})
    for site in (1, 2):
        route = f'{{ to = "0.0.0.0/0"; via = "198.18.{site}.9"; port = "cipher"; }}'
        cipher = f'addresses = ["198.18.{site}.1/32"];'
        Gateway(bed, site, [tunnel], f"{ENGINE} routes = ({route});", cipher=cipher).start()
    assert ping(hosts[0], "10.2.0.2", 56).returncode == 0
    for address in ("10.1.0.1", "10.2.0.1"):
        with bed.socket_in(hosts[0]) as prober:
            prober.settimeout(10)
            prober.connect((address, 33434))
            prober.send(b"probe")
            with pytest.raises(ConnectionRefusedError):
                prober.recv(100)
