"""A real daemon under floods, and with links that come and go."""

import itertools
import json
import os
import socket
import struct
import time

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, Ether
from streams import Stream
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

FLOOD_FRAMES = 150_000


def start_two(bed, tunnel):
    bed.switch("wan")
    for link in ("wan1", "wan2", "stranger"):
        bed.plug(link, "wan")
    hosts = [bed.host(n) for n in (1, 2)]
    cipher = 'addresses = ["192.0.2.1/24", "2001:db8::1/64"]; host_interface = "ws0";'
    cipher += "host_rate = 200;"  # which a flood exceeds on a busy machine too
    return hosts, [
        Gateway(bed, 1, [tunnel], ENGINE, cipher=cipher).start(),
        Gateway(bed, 2, [tunnel], ENGINE).start(),
    ]


def mac_of(link):
    return json.loads(run("ip", "-j", "link", "show", link).stdout)[0]["address"]


def hostile_frames(tunnel, mac):
    ethernet = Ether(dst=mac, src="02:00:00:00:00:99")
    for n in range(200):
        outer = {"src": "192.0.2.2", "dst": "192.0.2.1"}
        for spi in (tunnel.spi_from[2], 5000 + n):
            esp = struct.pack("!II", spi, 1 << 30 | n) + os.urandom(1400)
            yield ethernet / IP(**outer, proto=50) / esp
        yield ethernet / IP(**outer, proto=50, id=n, frag=100) / bytes(64)
        lone = IPv6ExtHdrFragment(nh=50, id=n, offset=100) / bytes(64)
        yield ethernet / IPv6(src="2001:db8::2", dst="2001:db8::1") / lone
        yield ethernet / IP(**outer) / UDP(sport=500, dport=500) / bytes(100)
        yield ethernet / ARP(hwsrc=ethernet.src, psrc=f"192.0.2.{10 + n}", pdst="192.0.2.1")


def test_floods_leave_the_log_and_memory_alone_and_it_still_answers(bed):
    tunnel = Tunnel()
    hosts, (gateway, _) = start_two(bed, tunnel)
    run(*hosts[0], "ping", "-c", 1, "-w", 10, "10.2.0.2")
    frames = [bytes(frame) for frame in hostile_frames(tunnel, mac_of("wan1"))]

    def flood():
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            wire.bind(("stranger", 0))
            for frame in itertools.islice(itertools.cycle(frames), FLOOD_FRAMES):
                wire.send(frame)

    log, memory = gateway.log.read_text(), []
    for _ in range(2):  # the first fills the tables and queues
        flooding, answers = bed.thread(flood), 0
        while flooding.is_alive():
            run(BIN / "warpseal", "status", "--socket", gateway.socket, "--json")
            assert gateway.metric("tunnel_up") == 1
            answers += 1
        assert answers > 0
        memory.append(gateway.resident_kib())
    assert memory[1] < 1.01 * memory[0]
    assert gateway.log.read_text() == log
    for reason in ("auth_failed", "unknown_spi", "reassembly_failed", "host_rate"):
        assert gateway.metric(f'drops_total{{reason="{reason}"') > 1000, reason
    bed.copy_over_tcp(*hosts, "10.2.0.2", 1 << 20)


def test_traffic_returns_after_each_link_has_been_down(bed):
    hosts, (gateway, _) = start_two(bed, Tunnel())
    # Linux reorders a flow as it lets go of what waited for ARP, so the sender must never ask.
    router = ("10.1.0.1", "lladdr", mac_of("lan1"), "dev", "host1")
    run(*hosts[0], "ip", "neighbour", "replace", *router, "nud", "permanent")
    stream = Stream(bed, *hosts, "10.2.0.2", 2000)
    stream.await_arrivals()
    for link in ("wan1", "to-wan1", "lan1", "lan2", "wan2"):
        run("ip", "link", "set", link, "down")
        time.sleep(0.3)
        run("ip", "link", "set", link, "up")
        stream.await_arrivals()
    assert stream.received == sorted(set(stream.received))
    stream.stopping.set()
    stream.sending.join()
    wait_for(lambda: gateway.packets_in_flight() == 0)
    gateway.stop()
