#!/usr/bin/env python3
"""One core of warpseald's CPU engine against DPDK's ipsec-secgw, taking turns on the same ports.

Both encrypt with AES-128-GCM, from a net_pcap port that repeats a capture to a net_null port.
It needs Debian's dpdk-doc, librte-net-pcap23 and librte-crypto-ipsec-mb23.
"""

import argparse
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from pcap_loop import (
    BUILT_PROGRAMS,
    NULL_DEVICE,
    link_header,
    looping_device,
    running,
    udp_packet,
    wait_for,
    write_capture,
)

SOURCE = Path("/usr/share/dpdk/examples/ipsec-secgw")
KEY = bytes(range(20))
# ipsec-secgw's ways to work: its own ESP code, the library's, and that with synchronous crypto.
SECGW_MODES = {
    "own ESP": ([], ""),
    "librte_ipsec": (["-l"], ""),
    "cpu-crypto": (["-l"], "type cpu-crypto"),
}


def build_secgw(folder: Path) -> Path:
    """Virtual ports have neither RSS nor checksum offload, so it must not ask for them."""
    if not SOURCE.is_dir():
        sys.exit(f"error: {SOURCE} is missing; install dpdk-doc")
    copy = Path(shutil.copytree(SOURCE, folder / "secgw"))
    main = copy / "ipsec-secgw.c"
    text = main.read_text().replace("RTE_ETH_MQ_RX_RSS", "RTE_ETH_MQ_RX_NONE")
    main.write_text(text.replace(".offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM", ".offloads = 0"))
    environment = os.environ | {"CFLAGS": f"-I{SOURCE.parent / 'common'}"}
    subprocess.run(["make", "-s", "-C", copy, "shared"], check=True, env=environment)
    return copy / "build" / "ipsec-secgw"


class Contest:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.options = options
        self.secgw: Path = options.secgw or build_secgw(folder)
        self.capture = folder / "in.pcap"
        self.log = folder / "log"
        self.plain = looping_device(self.capture)

    def warpseal_mpps(self) -> float:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            listen = f"127.0.0.1:{probe.getsockname()[1]}"
        eal_arguments = ", ".join(f'"{word}"' for word in self.options.eal.split())
        config = self.folder / "warpseal.conf"
        config.write_text(f"""
            engine = "cpu"; state_dir = "state"; metrics = {{ listen = "{listen}"; }};
            dpdk = {{ cores = "{self.options.core}"; eal_arguments = [{eal_arguments}]; }};
            ports = {{
              plain = {{ device = "{self.plain}"; addresses = ["198.18.0.1/24"]; }};
              cipher = {{ device = "{NULL_DEVICE}"; addresses = ["192.0.2.1/24"]; }};
            }};
            neighbours = ( {{ address = "192.0.2.2"; mac = "02:00:00:00:00:03"; }} );
            tunnels = ( {{
              name = "peer"; local = "192.0.2.1"; remote = "192.0.2.2"; suite = "aes128gcm16";
              local_subnets = ["198.18.0.0/24"]; remote_subnets = ["198.19.0.0/24"];
              outbound = {{ spi = "0x1001"; key = "0x{KEY.hex()}"; }};
              inbound = {{ spi = "0x2001"; key = "0x{KEY[::-1].hex()}"; }};
            }} );""")

        def sent() -> tuple[float, float]:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = direct.open(f"http://{listen}/metrics").read().decode()
            counts = re.findall(r'port_sent_packets_total\{port="cipher"\} (\S+)', page)
            return float(counts[0]), time.monotonic()

        with running([str(self.options.warpseald), "--config", str(config)], self.log) as daemon:
            wait_for(lambda text: "ready:" in text, daemon, self.log)
            before, start = sent()
            time.sleep(1)
            after, end = sent()
        return (after - before) / (end - start) / 1e6

    def secgw_mpps(self, mode: str) -> float:
        flags, action = SECGW_MODES[mode]
        config = self.folder / "secgw.cfg"
        config.write_text(
            "sp ipv4 out esp protect 5 pri 1 dst 198.19.0.0/24 sport 0:65535 dport 0:65535\n"
            f"sa out 5 aead_algo aes-128-gcm aead_key {KEY.hex(':')} mode ipv4-tunnel "
            f"src 192.0.2.1 dst 192.0.2.2 {action}\n"
            "sp ipv4 in esp protect 6 pri 1 dst 198.18.0.0/24 sport 0:65535 dport 0:65535\n"
            f"sa in 6 aead_algo aes-128-gcm aead_key {KEY[::-1].hex(':')} mode ipv4-tunnel "
            f"src 192.0.2.2 dst 192.0.2.1 {action}\n"
            "rt ipv4 dst 192.0.2.2/32 port 1\n"
        )
        core = self.options.core
        command = ["stdbuf", "-oL", str(self.secgw), "-l", str(core), *self.options.eal.split()]
        command += ["--no-huge", "--no-shconf", "--no-pci", "--no-telemetry", "-m", "512"]
        for device in (self.plain, NULL_DEVICE, "crypto_aesni_gcm"):
            command += ["--vdev", device]
        command += ["--", "-p", "3", "-u", "2", "-t", "1", "-f", str(config), *flags]
        command += ["--config", f"(0,0,{core}),(1,0,{core})"]

        def totals(text: str) -> list[str]:  # it prints one each second
            return re.findall(r"Total packets sent:\s*(\d+)\n", text)

        with running(command, self.log) as gateway:
            counts = totals(wait_for(lambda text: len(totals(text)) >= 2, gateway, self.log))
        return (int(counts[1]) - int(counts[0])) / 1e6

    def run(self, size: int) -> str:
        source, destination = socket.inet_aton("198.18.0.2"), socket.inet_aton("198.19.0.2")
        frame = link_header() + udp_packet(source, destination, (1024, 9), size)
        write_capture(self.capture, [frame] * 256)
        best = max(SECGW_MODES, key=self.secgw_mpps)
        pairs = [(self.warpseal_mpps(), self.secgw_mpps(best)) for _ in range(self.options.rounds)]
        ours, theirs = (statistics.median(rates) for rates in zip(*pairs, strict=True))
        ratios = sorted(one / other for one, other in pairs)
        return (
            f"{size} B: warpseald {ours:.2f} Mpps, ipsec-secgw {theirs:.2f} ({best}); "
            f"{statistics.median(ratios):.2f} times, from {ratios[0]:.2f} to {ratios[-1]:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpseald", type=Path, default=BUILT_PROGRAMS / "warpseald")
    parser.add_argument("--secgw", type=Path, help="one that is built already")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument("--eal", default="", help="more DPDK arguments, for both")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(Path(folder), options)
        for size in (64, 1420):
            print(contest.run(size), flush=True)


if __name__ == "__main__":
    main()
