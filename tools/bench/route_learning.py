#!/usr/bin/env python3
"""How fast warpseald learns routes from Linux under traffic, and how soon one change then takes
effect. It needs root, for a network namespace."""

import argparse
import ctypes
import json
import random
import re
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

from running_daemon import running_daemon, static_sa

CLONE_NEWNET = 0x40000000
FIRST_SPI = 256
PACKETS_PER_BURST = 10  # each millisecond
ROUTES_PER_CALL = 1000
CHANGES = 40


def ip(lines: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input=lines, text=True, check=True)


def write_config(folder: Path, interfaces: int) -> Path:
    tunnels = ",".join(
        f"""{{ name = "t{n}"; local = "192.0.2.1"; remote = "192.0.2.2"; suite = "aes128gcm16";
        interface = {{ name = "ws{n}"; addresses = ["169.254.{n // 64}.{n % 64 * 4 + 1}/30"]; }};
        outbound = {static_sa(FIRST_SPI + n)}; inbound = {static_sa(FIRST_SPI + n)}; }}"""
        for n in range(interfaces)
    )
    (folder / "conf").write_text(f"""engine = "cpu"; state_dir = "state"; control_socket = "socket";
      ports = {{
        plain = {{ device = "net_af_packet0,iface=lan,framecnt=8192";
                   addresses = ["172.16.0.1/24"]; }};
        cipher = {{ device = "net_af_packet1,iface=wan"; addresses = ["192.0.2.1/24"]; }};
      }};
      neighbours = ( {{ address = "192.0.2.2"; mac = "02:00:00:00:00:02"; }} );
      tunnels = ( {tunnels} );""")
    return folder / "conf"


def metric(name: str) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = direct.open("http://127.0.0.1:9737/metrics").read().decode()
    return int(float(re.findall(rf"^warpseal_{re.escape(name)} (\S+)", page, re.M)[0]))


def resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def open_link(name: str) -> socket.socket:
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x0800))
    link.bind((name, 0x0800))
    return link


def frame_to(address: str) -> bytes:
    ends = socket.inet_aton("172.16.0.2") + socket.inet_aton(address)
    header = struct.pack("!BBHHHBBH", 0x45, 0, 64, 0, 0, 64, 17, 0) + ends
    checksum = -sum(struct.unpack("!10H", header)) % 0xFFFF
    ethernet = bytes.fromhex("020000000001 020000000009 0800")
    return ethernet + header[:10] + struct.pack("!H", checksum) + header[12:] + bytes(44)


def route_request(number: int, interface: int) -> bytes:
    """RTM_NEWROUTE for a /24. Routing daemons also send many at once, which `ip` does not."""
    new_route, request_and_create, main, static, link, unicast = 24, 0x401, 254, 4, 253, 1
    body = struct.pack("=8BI", socket.AF_INET, 24, 0, 0, main, static, link, unicast, 0)
    body += struct.pack("=HH", 8, 1) + struct.pack("!I", (20 << 24) + (number << 8))
    body += struct.pack("=HHI", 8, 4, interface)
    return struct.pack("=IHHII", 16 + len(body), new_route, request_and_create, 0, 0) + body


def learn(count: int, interfaces: int) -> dict[str, float]:
    """Meanwhile, packets follow a route that stays."""
    sent, is_done = 0, threading.Event()

    def send() -> None:
        nonlocal sent
        with open_link("host") as host:
            frame = frame_to("10.0.0.9")
            while not is_done.wait(0.001):
                sent += sum(host.send(frame) > 0 for _ in range(PACKETS_PER_BURST))

    indexes = [socket.if_nametoindex(f"ws{n}") for n in range(interfaces)]
    requests = [
        route_request(n, indexes[n % interfaces]) for n in random.sample(range(count), count)
    ]
    routes, encrypted = (
        'routes{vrf="main"}',
        'tunnel_packets_total{tunnel="t0",direction="encrypt"}',
    )
    wanted, before = metric(routes) + count, metric(encrypted)
    sender = threading.Thread(target=send)
    sender.start()
    try:
        start = time.monotonic()
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as linux:
            for first in range(0, count, ROUTES_PER_CALL):
                linux.send(b"".join(requests[first : first + ROUTES_PER_CALL]))
        in_linux = time.monotonic() - start
        while metric(routes) < wanted:
            if time.monotonic() > start + 600:
                sys.exit("the routes were not learnt")
            time.sleep(0.1)
        seconds = time.monotonic() - start
    finally:
        is_done.set()
        sender.join()
    time.sleep(0.5)
    lost = sent - (metric(encrypted) - before)
    return {"linux_seconds": in_linux, "learnt_seconds": seconds, "packets": sent, "lost": lost}


def time_changes() -> list[float]:
    """From the command to the first ESP packet in the other tunnel."""
    times = []
    with (
        subprocess.Popen(["ip", "-batch", "-"], stdin=subprocess.PIPE, bufsize=0) as linux,
        open_link("host") as host,
        open_link("peer") as peer,
    ):
        assert linux.stdin is not None
        peer.settimeout(5)
        for tunnel in (1, 0) * (CHANGES // 2):
            time.sleep(0.05)
            start = time.monotonic()
            linux.stdin.write(f"route replace 10.0.0.0/24 dev ws{tunnel}\n".encode())
            host.send(frame_to("10.0.0.9"))
            while peer.recv(200)[34:38] != struct.pack("!I", FIRST_SPI + tunnel):
                host.send(frame_to("10.0.0.9"))
            times.append(1000 * (time.monotonic() - start))
    return times


def measure(routes: int, interfaces: int, folder: Path) -> dict[str, float]:
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        sys.exit("cannot make a network namespace; run this as root")
    # Otherwise Linux sends packets of its own into the tunnels.
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    ip("link add lan index 1024 address 02:00:00:00:00:01 type veth peer name host")
    ip("link add wan index 2048 type veth peer name peer address 02:00:00:00:00:02")
    ip("".join(f"link set {name} up\n" for name in ("lo", "lan", "host", "wan", "peer")))
    start = time.monotonic()
    with running_daemon(write_config(folder, interfaces)) as daemon:
        results = {
            "routes": routes,
            "interfaces": interfaces,
            "start_seconds": time.monotonic() - start,
        }
        ip("route add 10.0.0.0/24 dev ws0")
        time.sleep(1)
        before = resident_mib(daemon)
        results |= learn(routes, interfaces)
        results["missed"] = metric('port_missed_packets_total{port="plain"}')
        results["more_mib"] = resident_mib(daemon) - before
        times = time_changes()
        results |= {"change_median_ms": statistics.median(times), "change_max_ms": max(times)}
        results["dumps"] = metric("route_dumps_total")
        start = time.monotonic()
    return results | {"stop_seconds": time.monotonic() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", type=int, default=1_000_000)
    parser.add_argument("--interfaces", type=int, default=2, help="at least 2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = measure(options.routes, max(options.interfaces, 2), Path(scratch))
    print(json.dumps({name: round(value, 2) for name, value in found.items()}))
