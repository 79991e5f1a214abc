#!/usr/bin/env python3
"""One TCP flow through two gateways on veths, with each driver, beside plain Linux forwarding on
the same veths. It needs root, for network namespaces."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from running_daemon import running_daemon, static_sa

CHAIN = ("host1", "site1", "site2", "host2")
CABLES = (
    ("host1", "eth", "site1", "lan"),
    ("site1", "wan", "site2", "wan"),
    ("site2", "lan", "host2", "eth"),
)


def inside(place: str) -> list[str]:
    return ["ip", "netns", "exec", f"warpseal-{os.getpid()}-{place}"]


def run(place: str, script: str) -> str:
    return subprocess.check_output([*inside(place), "sh", "-ec", script], text=True)


@contextlib.contextmanager
def network() -> Iterator[None]:
    """Segmentation offload is off, so that every forwarder sees the frames of a wire."""
    with contextlib.ExitStack() as made:
        for place in CHAIN:
            subprocess.run(["ip", "netns", "add", inside(place)[-1]], check=True)
            made.callback(subprocess.run, ["ip", "netns", "delete", inside(place)[-1]])
        for place, link, far_place, far_link in CABLES:
            run(
                place, f"ip link add {link} type veth peer {far_link} netns {inside(far_place)[-1]}"
            )
            for where, end in ((place, link), (far_place, far_link)):
                run(where, f"ethtool -K {end} tx off; ip link set {end} up; ip link set lo up")
        for n in (1, 2):
            run(
                f"host{n}",
                f"ip addr add 10.{n}.0.2/24 dev eth; ip route add default via 10.{n}.0.1",
            )
        yield


def forward_by_linux() -> None:
    for n in (1, 2):
        run(
            f"site{n}",
            f"""ip addr add 10.{n}.0.1/24 dev lan; ip addr add 192.0.2.{n}/24 dev wan
            ip route add default via 192.0.2.{3 - n}; sysctl -q net.ipv4.ip_forward=1""",
        )


def start_gateways(driver: str, cores: list[str], running: contextlib.ExitStack) -> None:
    folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
    sent_by = {n: static_sa(256 + n) for n in (1, 2)}
    for n in (1, 2):
        pinned = f'dpdk = {{ cores = "{cores[n - 1]}"; }};' if cores else ""
        (folder / f"{n}.conf").write_text(f"""engine = "cpu"; {pinned}
          state_dir = "state{n}"; control_socket = "socket{n}";
          ports = {{
            plain = {{ device = "net_{driver}0,iface=lan"; addresses = ["10.{n}.0.1/24"]; }};
            cipher = {{ device = "net_{driver}1,iface=wan"; addresses = ["192.0.2.{n}/24"]; }};
          }};
          tunnels = ( {{ name = "t"; local = "192.0.2.{n}"; remote = "192.0.2.{3 - n}";
            local_subnets = ["10.{n}.0.0/24"]; remote_subnets = ["10.{3 - n}.0.0/24"];
            suite = "aes128gcm16"; outbound = {sent_by[n]}; inbound = {sent_by[3 - n]}; }} );""")
        running.enter_context(running_daemon(folder / f"{n}.conf", inside(f"site{n}")))


def measure(driver: str, seconds: int, cores: list[str]) -> tuple[float, int]:
    """Gbps, and retransmissions."""
    with network(), contextlib.ExitStack() as running:
        if driver == "linux":
            forward_by_linux()
        else:
            start_gateways(driver, cores, running)
        command = [*inside("host2"), "iperf3", "--server", "--one-off"]
        server = running.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        running.callback(server.kill)
        while not run("host2", "ss -Hltn"):
            time.sleep(0.01)
        client = f"ping -c 1 -w 10 10.2.0.2 >/dev/null; iperf3 --json -c 10.2.0.2 -O 1 -t {seconds}"
        end = json.loads(run("host1", client))["end"]
    return end["sum_received"]["bits_per_second"] / 1e9, end["sum_sent"]["retransmits"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", nargs=2, default=[], help="for the two gateways' lanes")
    parser.add_argument("--drivers", nargs="+", default=["af_packet", "af_xdp"])
    options = parser.parse_args()
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in ("linux", *options.drivers)}
    for _ in range(options.rounds):
        for driver, runs in results.items():
            runs.append(measure(driver, options.seconds, options.cores))
    medians = {name: statistics.median(gbps for gbps, _ in runs) for name, runs in results.items()}
    for driver, runs in results.items():
        report = {
            "driver": driver,
            "gbps": round(medians[driver], 2),
            "of_linux": round(medians[driver] / medians["linux"], 2),
            "runs": [round(gbps, 2) for gbps, _ in runs],
            "retransmissions": [count for _, count in runs],
        }
        print(json.dumps(report))


if __name__ == "__main__":
    main()
