"""A port's link goes down, loses MTU, overflows or disappears, and the gateway shows it."""

import contextlib
import json
import os
import re
import signal
import socket
import time

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

IPV4 = 0x800
DRIVERS = ["net_af_packet", "net_pcap"]
MAC = "02:70:63:61:70:00"  # of the first net_pcap port, whatever it reads
PEER = 'neighbours = ( { address = "192.0.2.2"; mac = "02:00:00:00:00:99"; } );'
WITH_HOST_PORT = 'addresses = ["192.0.2.1/24"]; host_interface = "ws-cipher";'
needs_tap = pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="it takes a TAP")


def devices_of(driver, site=1):
    return (f"{driver}0,iface=lan{site}", f"{driver}1,iface=wan{site}")


def frame(size):
    packet = IP(src="10.1.0.2", dst="10.2.0.2") / UDP(dport=9) / bytes(size)
    return bytes(Ether(src="02:00:00:00:00:02", dst=MAC) / packet)


def wire_end(link):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    end.bind((link, IPV4))
    end.settimeout(10)
    return end


def lone_gateway(bed, devices, **ports):
    """Its wires end in the links `host` and `peer`."""
    run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6")
    bed.cable("lan1", "host")
    bed.cable("wan1", "peer")
    run("ip", "link", "set", "lan1", "address", MAC)
    return Gateway(bed, 1, [Tunnel()], ENGINE + PEER, devices, **ports)


@contextlib.contextmanager
def frozen(gateway):
    gateway.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, gateway.process.pid, os.WSTOPPED)
    yield
    gateway.process.send_signal(signal.SIGCONT)


def await_link(gateway, is_up, port="cipher"):
    wait_for(lambda: gateway.metric(f'port_link_up{{port="{port}"}}') == is_up, 10)


def await_exit(gateway, reason):
    assert gateway.process.wait(20) == 1
    assert reason in gateway.log.read_text()


@needs_tap
@pytest.mark.parametrize("driver", [*DRIVERS, "net_af_xdp"])
@pytest.mark.parametrize(("link", "cause"), [("peer", "has no carrier"), ("wan1", "is down")])
def test_a_link_that_is_down_shows_everywhere(bed, driver, link, cause):
    devices = devices_of(driver)
    gateway = lone_gateway(bed, devices, cipher=WITH_HOST_PORT)
    try:
        gateway.start()
    except AssertionError:
        if driver == "net_af_xdp":
            pytest.skip("net_af_xdp does not start here")
        raise

    def tap_has_carrier():
        return "LOWER_UP" in run("ip", "link", "show", "ws-cipher").stdout

    assert tap_has_carrier()
    run("ip", "link", "set", link, "down")
    wait_for(lambda: not tap_has_carrier(), 10)
    await_link(gateway, False)
    gateway.await_log(f"cipher port: link down: wan1 {cause}")
    assert "ports: plain link up (MTU 1500), cipher link DOWN (MTU 1500)" in gateway.status()
    ports = json.loads(gateway.status("--json"))["ports"]
    assert [(p["name"], p["link_up"]) for p in ports] == [("plain", True), ("cipher", False)]

    run("ip", "link", "set", link, "up")
    wait_for(tap_has_carrier, 10)
    await_link(gateway, True)
    gateway.await_log("cipher port: link up")
    gateway.stop()


def test_a_memif_link_is_up_while_its_peer_is_connected(bed):
    def site(number, role):
        memif = f"net_memif0,role={role},socket={bed.folder}/memif,socket-abstract=no"
        return Gateway(bed, number, [Tunnel()], ENGINE, ("net_null0,no-rx=1", memif)).start()

    server = site(1, "server")
    await_link(server, False)
    client = site(2, "client")
    await_link(server, True)
    client.stop()
    await_link(server, False)


@needs_tap
def test_a_net_tap_port_is_followed_into_another_namespace(bed):
    gateway = lone_gateway(bed, ("net_tap0,iface=tap1", "net_af_packet1,iface=wan1")).start()
    host = bed.host(1, "tap1")
    await_link(gateway, True, "plain")
    run(*host, "ping", "-c1", "-w5", "10.1.0.1")
    run(*host, "ip", "link", "set", "tap1", "down")
    await_link(gateway, False, "plain")
    run(*host, "ip", "link", "delete", "tap1")
    await_exit(gateway, "the plain port's device was removed")


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("link", ["peer", "wan1"])
def test_frames_from_an_outage_are_counted_and_never_sent(bed, driver, link):
    gateway = lone_gateway(bed, devices_of(driver)).start()
    host, peer, count = wire_end("host"), wire_end("peer"), 50
    # The frames wait until the link is down, and then reach the driver before that is noticed.
    with frozen(gateway):
        for early in [frame(20)] * count:
            host.send(early)
        run("ip", "link", "set", link, "down")
    time.sleep(1)
    run("ip", "link", "set", link, "up")
    peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    peer.settimeout(0.1)

    def first_to_arrive():
        host.send(frame(500))
        with contextlib.suppress(TimeoutError):
            return peer.recv(2048)

    assert len(wait_for(first_to_arrive, 10)) > 500
    if (driver, link) != ("net_pcap", "peer"):  # there Linux discards them, and reports success
        assert gateway.metric("drops_total") + gateway.metric("port_unsent_packets_total") >= count


def test_a_frame_that_linux_refuses_does_not_block_the_port(bed):
    gateway = lone_gateway(bed, devices_of("net_af_packet")).start()
    run("ip", "link", "set", "peer", "mtu", 1000)
    host, peer = wire_end("host"), wire_end("peer")
    host.send(frame(1200))
    time.sleep(1)
    host.send(frame(100))
    assert len(peer.recv(2048)) < 1000
    assert gateway.metric('port_unsent_packets_total{port="cipher"}') == 1
    assert re.search(r"^port_unsent +cipher +1 ", gateway.status(), re.M)
    gateway.await_log("Linux did not send 1 frames on wan1")


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_interface_that_is_down_at_start_is_named(bed, driver):
    """Whether DPDK can open it depends on the driver and on Linux's version."""
    gateway = lone_gateway(bed, devices_of(driver))
    run("ip", "link", "set", "wan1", "down")
    with contextlib.suppress(AssertionError):
        gateway.start()
    assert "wan1 is down" in gateway.log.read_text()
    if gateway.process.poll() is not None:
        assert gateway.process.returncode == 1
        return
    await_link(gateway, False)
    run("ip", "link", "set", "wan1", "up")
    await_link(gateway, True)
    peer = wire_end("peer")
    wire_end("host").send(frame(100))
    assert peer.recv(2048)[23] == socket.IPPROTO_ESP


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_exits_when_an_interface_is_deleted_but_not_when_renamed(bed, driver):
    gateway = lone_gateway(bed, devices_of(driver)).start()
    run("ip", "link", "set", "wan1", "down")
    await_link(gateway, False)
    run("ip", "link", "set", "wan1", "name", "renamed", "up")
    await_link(gateway, True)
    run("ip", "link", "delete", "renamed")
    await_exit(gateway, "the cipher port's interface wan1 was removed")


@needs_tap
def test_it_exits_when_a_host_interface_is_deleted(bed):
    both = WITH_HOST_PORT.replace('/24"', '/24", "192.0.2.9/24"')
    gateway = lone_gateway(bed, devices_of("net_af_packet"), cipher=both).start()
    run("ip", "link", "delete", "ws-cipher")
    await_exit(gateway, "host interface ws-cipher was removed")
    assert "192.0.2" not in run("ip", "rule").stdout


@needs_tap
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("at_start", [True, False])
def test_a_lower_mtu_of_the_interface_is_adopted(bed, driver, at_start):
    def set_mtu(mtu):
        run("ip", "link", "set", "wan1", "mtu", mtu)

    def await_mtu(mtu):
        wait_for(lambda: near.metric("tunnel_path_mtu_bytes") == mtu, 10)
        wait_for(lambda: f" mtu {mtu} " in run("ip", "link", "show", "ws-cipher").stdout, 10)

    bed.cable("wan1", "wan2")
    hosts, tunnel = [bed.host(n) for n in (1, 2)], Tunnel()
    near = Gateway(bed, 1, [tunnel], ENGINE, devices_of(driver), cipher=WITH_HOST_PORT)
    Gateway(bed, 2, [tunnel], ENGINE).start()
    set_mtu(1400 if at_start else 1500)
    near.start()
    set_mtu(1400)
    await_mtu(1400)
    near.await_log("using MTU 1400 instead of 1500, because wan1 has MTU 1400")
    run(*hosts[0], "ping", "-c1", "-w5", "-Mdont", "-s", 1300, "10.2.0.2")
    refused = run(*hosts[0], "ping", "-c1", "-w5", "-Mdo", "-s", 1372, "10.2.0.2", check=False)
    assert "mtu = 1346" in refused.stdout
    bed.copy_over_tcp(*hosts, "10.2.0.2", 1 << 18)

    near.reload()
    assert near.metric("tunnel_path_mtu_bytes") == 1400
    set_mtu(9000)
    await_mtu(1500)
    set_mtu(500)
    await_exit(near, "needs an MTU of 576 or more, but wan1 has MTU 500")


@pytest.mark.parametrize(
    ("device", "settings", "mtu"),
    [
        ("", "vlan = 10;", 1500),
        ("", "vlan = [10, 20];", 1492),
        (",framesz=1024,blocksz=4096", "", 970),
    ],
)
def test_tags_and_small_rings_lower_the_mtu(bed, device, settings, mtu):
    devices = (f"net_af_packet0,iface=lan1{device}", "net_af_packet1,iface=wan1")
    gateway = lone_gateway(bed, devices, plain=f'addresses = ["10.1.0.1/16"]; {settings}').start()
    assert f"plain link up (MTU {mtu})" in gateway.status()


@pytest.mark.parametrize(
    "device",
    ["net_af_packet0,iface=lan1", "net_af_packet0,iface=lan1,qpairs=2", "net_pcap0,iface=lan1"],
)
def test_every_frame_of_an_overload_is_counted(bed, device):
    gateway = lone_gateway(bed, (device, "net_af_packet1,iface=wan1")).start()
    host, one, count = wire_end("host"), frame(100), 100_000
    with frozen(gateway):
        for _ in range(count):
            host.send(one)

    def counted(name):
        return gateway.metric(f'port_{name}_packets_total{{port="plain"}}')

    wait_for(lambda: counted("received") + counted("missed") == count, 20)
    assert counted("missed") > count / 2

    assert re.search(rf"^port_missed +plain +{counted('missed'):.0f} ", gateway.status(), re.M)
