#!/usr/bin/env python3
"""many_tunnels.py [COUNT...]: warpseald's start-up time and memory with that many tunnels, the time
of a scrape, and what one each second costs a lane under traffic. It needs Scapy and two cores."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from running_daemon import BIN, static_sa
from scapy.all import IP, UDP, Ether, wrpcap

LISTEN = "127.0.0.1:9738"
OWN_CORE, LANE_CORE = sorted(os.sched_getaffinity(0))[:2]


def subnet(number: int) -> str:
    return f"10.{2 + number // 256}.{number % 256}"


def write_files(folder: Path, count: int) -> Path:
    tunnels = ",".join(
        f"""{{ name = "t{n}"; local = "192.0.2.1"; remote = "192.0.2.2"; suite = "aes128gcm16";
        local_subnets = ["10.1.0.0/24"]; remote_subnets = ["{subnet(n)}.0/24"];
        outbound = {static_sa(256 + n)}; inbound = {static_sa(256 + n)}; }}"""
        for n in range(count)
    )
    link = Ether(src="02:00:00:00:00:09", dst="02:70:63:61:70:00")  # net_pcap's own
    flows = (IP(src="10.1.0.2", dst=f"{subnet(n)}.2") for n in range(count))
    wrpcap(str(folder / "frames"), [link / flow / UDP() / bytes(36) for flow in flows])
    (folder / "conf").write_text(f"""engine = "cpu"; state_dir = "state"; control_socket = "socket";
      metrics = {{ listen = "{LISTEN}"; }}; dpdk = {{ cores = "{LANE_CORE}"; }};
      neighbours = ( {{ address = "192.0.2.2"; mac = "02:00:00:00:00:02"; }} );
      ports = {{
        plain = {{ device = "net_pcap0,rx_pcap={folder}/frames,infinite_rx=1";
                   addresses = ["10.1.0.1/24"]; }};
        cipher = {{ device = "net_null0,no-rx=1"; addresses = ["192.0.2.1/24"]; }};
      }};
      tunnels = ( {tunnels} );""")
    return folder / "conf"


def scrape() -> tuple[float, float, float]:
    """Returns when it began, how long it took, and the packets sent."""
    start = time.monotonic()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = direct.open(f"http://{LISTEN}/metrics", timeout=60).read().decode()
    took = time.monotonic() - start
    return start, took, float(page.split('port_sent_packets_total{port="cipher"} ')[1].split()[0])


def mpps(pause: int, times: list[float]) -> float:
    first = last = scrape()
    for _ in range(4 // pause):
        time.sleep(max(0, last[0] + pause - time.monotonic()))
        last = scrape()
        times.append(last[1])
    return (last[2] - first[2]) / (last[0] - first[0]) / 1e6


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = (BIN / "warpseald", "--config", write_files(Path(folder), count))
        start = time.monotonic()
        with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as daemon:
            try:
                log = ""
                while "ready:" not in log:
                    assert daemon.stderr is not None
                    log += daemon.stderr.readline() or sys.exit(log)
                took = time.monotonic() - start
                for thread in Path(f"/proc/{daemon.pid}/task").iterdir():
                    if not (thread / "comm").read_text().startswith("lane"):
                        os.sched_setaffinity(int(thread.name), {OWN_CORE})
                times: list[float] = []
                pairs = [(mpps(4, times), mpps(1, times)) for _ in range(5)]
                status = Path(f"/proc/{daemon.pid}/status").read_text()
            finally:
                daemon.terminate()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024
    print(
        f"{count} tunnels: ready in {took:.2f} s, {peak} MiB at most, a scrape in "
        f"{statistics.median(times):.3f} s ({max(times):.3f} at most); "
        f"{statistics.median(rare for rare, _ in pairs):.2f} Mpps with one every 4 s, "
        f"{statistics.median(often / rare for rare, often in pairs):.0%} of that with one a second"
    )


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["1000", "5000", "10000"]:
        measure(int(argument))
