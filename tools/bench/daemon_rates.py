#!/usr/bin/env python3
"""The packet rate of one lane of warpseald for each kind of traffic, beside plain IPv4's.

A net_pcap port repeats a capture, and a net_null port takes the output. net_pcap copies each frame
on the lane's core, from a cold cache if the capture is long. So the kind with many flows is
compared with plain IPv4 from a capture of the same length. A drop is an error.
"""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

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

SHORT_CAPTURE = 256
MANY_FLOWS = 100_000
LOCAL_HOSTS = 250
BUFFERS_PER_QUEUE = 4096  # that the daemon adds to its pool, for receiving and transmitting
WARM_UP_SECONDS = 0.1


@dataclass(frozen=True)
class Kind:
    """The traffic of `warpseal-bench gateway` with the options of the same names."""

    ipv6: bool = False  # inner and outer
    udp_encap: bool = False
    vlan: bool = False
    policies: int = 0
    flows: int = 1
    frames: int = SHORT_CAPTURE
    baseline: str = "ipv4"


KINDS = {
    "ipv4": Kind(),
    "ipv6": Kind(ipv6=True),
    "udp-encap": Kind(udp_encap=True),
    "vlan": Kind(vlan=True),
    "one-policy": Kind(policies=1),
    "ipv4-long": Kind(frames=MANY_FLOWS),
    "many-flows": Kind(policies=10_000, flows=MANY_FLOWS, frames=MANY_FLOWS, baseline="ipv4-long"),
}


@dataclass(frozen=True)
class Site:
    """One end of the tunnel. Its gateway is host 1 of its subnet."""

    subnet: str
    outer_address: str
    spi: int  # of what it sends

    def host(self, number: int) -> bytes:
        return (ip_address(self.subnet.partition("/")[0]) + number).packed

    def gateway(self) -> str:
        return f"{ip_address(self.host(1))}/{self.subnet.partition('/')[2]}"

    def sa(self) -> str:
        return f'{{ spi = {self.spi}; key = "0x{random.Random(self.spi).randbytes(20).hex()}"; }}'


def sites_for(kind: Kind) -> tuple[Site, Site]:
    """The measured one, and its peer."""
    if kind.ipv6:
        return Site("2001:2:0:1::/64", "2001:db8::1", 4097), Site(
            "2001:2:0:2::/64", "2001:db8::2", 8193
        )
    return Site("198.18.0.0/24", "192.0.2.1", 4097), Site("198.19.0.0/16", "192.0.2.2", 8193)


def inner_packets(kind: Kind, size: int, encrypts: bool) -> Iterator[bytes]:
    here, there = sites_for(kind)
    local_hosts = [here.host(2 + number) for number in range(LOCAL_HOSTS)]
    first_remote = int.from_bytes(there.host(0))
    chance = random.Random(0)
    packets = []
    # The local host and the client's port tell the flows apart.
    for number in chance.sample(range(LOCAL_HOSTS * 28_000), kind.flows):
        client_port, host = divmod(number, LOCAL_HOSTS)
        local = local_hosts[host]
        remote = (first_remote + chance.randrange(2, 65535)).to_bytes(len(local))
        ports = (32768 + client_port, chance.choice((53, 123, 443, 514)))
        if chance.random() < 0.5:  # a reply
            ports = (ports[1], ports[0])
        source, destination = (local, remote) if encrypts else (remote, local)
        packets.append(udp_packet(source, destination, ports, size))
    return (packets[number % kind.flows] for number in range(kind.frames))


def policies_for(kind: Kind, remote: Site) -> str:
    """As in a firewall. They cover the flows' hosts but not their ports, so none matches."""
    entries = (
        f'{{ name = "p{n}"; action = "discard"; protocol = "udp"; '
        f'remote_subnets = ["{ip_address(remote.host(4 * n))}/{126 if kind.ipv6 else 30}"]; '
        f'remote_ports = "{2048 + n}-{2057 + n}"; }}'
        for n in range(kind.policies)
    )
    return f"policies = ( {', '.join(entries)} );" if kind.policies else ""


def neighbours_for(here: Site, there: Site) -> str:
    addresses = [there.outer_address, *(ip_address(here.host(2 + n)) for n in range(LOCAL_HOSTS))]
    entries = (
        f'{{ address = "{address}"; mac = "02:00:00:00:01:{number:02x}"; }}'
        for number, address in enumerate(addresses)
    )
    return f"neighbours = ( {', '.join(entries)} );"


class Case:
    """One kind, size and direction, with its files."""

    def __init__(
        self, folder: Path, options: argparse.Namespace, kind: Kind, size: int, direction: str
    ) -> None:
        folder.mkdir()
        self.folder = folder
        self.options = options
        self.kind = kind
        self.size = size
        self.direction = direction
        self.capture = folder / "in.pcap"
        self.config = folder / "warpseal.conf"

        here, there = sites_for(kind)
        encrypts = direction == "encrypt"
        link = link_header(kind.ipv6, (10 if encrypts else 20) if kind.vlan else None)
        write_capture(
            self.capture, (link + packet for packet in inner_packets(kind, size, encrypts))
        )
        if not encrypts:
            self.encrypt_capture(self.settings(there, here))
        self.config.write_text(self.settings(here, there) + policies_for(kind, there))

    def settings(self, here: Site, there: Site) -> str:
        kind = self.kind
        # net_pcap keeps its whole capture in the daemon's pool, which only more queues enlarge.
        queues = 1 + kind.frames // BUFFERS_PER_QUEUE
        source = f'device = "{looping_device(self.capture)}";'
        sink = f'device = "{NULL_DEVICE}"; queues = {queues};'
        plain, cipher = (source, sink) if self.direction == "encrypt" else (sink, source)
        if kind.vlan:
            plain, cipher = f"{plain} vlan = 10;", f"{cipher} vlan = 20;"
        mtu = max(1500, self.size + 80)
        return f"""
            engine = "{self.options.engine}"; state_dir = "state"; control_socket = "socket";
            metrics = {{ listen = "off"; }}; dpdk = {{ cores = "{self.options.core}"; }};
            ports = {{
              plain = {{ {plain} mtu = {mtu}; addresses = ["{here.gateway()}"]; }};
              cipher = {{ {cipher} mtu = {mtu};
                          addresses = ["{here.outer_address}/{64 if kind.ipv6 else 24}"]; }};
            }};
            {neighbours_for(here, there)}
            tunnels = ( {{
              name = "peer"; local = "{here.outer_address}"; remote = "{there.outer_address}";
              local_subnets = ["{here.subnet}"]; remote_subnets = ["{there.subnet}"];
              suite = "aes128gcm16"; udp_encap = {str(kind.udp_encap).lower()};
              replay_window = 0;  # the capture repeats
              outbound = {here.sa()}; inbound = {there.sa()};
            }} );
            """

    def encrypt_capture(self, peer_settings: str) -> None:
        config, esp = self.folder / "peer.conf", self.folder / "esp.pcap"
        config.write_text(peer_settings.replace(f'"{self.options.engine}"', '"cpu"'))
        command = [self.options.bin / "warpseal", "pcap", "encrypt", "--json", "--config", config]
        done = subprocess.run([*command, self.capture, esp], capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"error: warpseal pcap encrypt failed:\n{done.stderr}")
        esp.replace(self.capture)

    def status(self) -> Any:
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(30)
            control.connect(str(self.folder / "socket"))
            control.sendall(b'{"version": 1, "op": "status"}\n')
            with control.makefile("rb") as answers:
                return json.loads(answers.readline())

    def measure_mpps(self) -> float:
        log = self.folder / "log"
        command = [str(self.options.bin / "warpseald"), "--config", str(self.config)]
        with running(command, log) as daemon:
            wait_for(lambda text: "ready:" in text, daemon, log)
            time.sleep(WARM_UP_SECONDS)
            before = self.status()
            time.sleep(self.options.seconds)
            after = self.status()
        what = f"{self.folder.name}, {self.size} B, {self.direction}"
        if any(after["drops"].values()):
            sys.exit(f"error: {what}: the daemon dropped packets: {after['drops']}")
        if self.options.engine not in ("auto", after["engine"]):
            sys.exit(f"error: {what}: the {after['engine']} engine took over:\n{log.read_text()}")
        first, last = (
            status["tunnels"][0][self.direction]["packets"] for status in (before, after)
        )
        if last == first:
            sys.exit(f"error: {what}: no packet went through the tunnel:\n{log.read_text()}")
        return float((last - first) / (after["seconds"] - before["seconds"]) / 1e6)


def compare_kinds(
    options: argparse.Namespace, size: int, direction: str
) -> Iterator[dict[str, Any]]:
    """The kinds take turns, and each ratio is within one round, since a machine's speed drifts."""
    wanted = {"ipv4", *options.kinds, *(KINDS[name].baseline for name in options.kinds)}
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            name: Case(Path(folder, name), options, kind, size, direction)
            for name, kind in KINDS.items()
            if name in wanted
        }
        rounds = [
            {name: case.measure_mpps() for name, case in cases.items()}
            for _ in range(options.repeats)
        ]
    for name in cases:
        baseline = KINDS[name].baseline
        yield {
            "engine": options.engine,
            "size": size,
            "direction": direction,
            "kind": name,
            "mpps": statistics.median(rates[name] for rates in rounds),
            "runs_mpps": [rates[name] for rates in rounds],
            "baseline": baseline,
            "ratio": statistics.median(rates[name] / rates[baseline] for rates in rounds),
        }


def as_row(result: dict[str, Any]) -> str:
    runs = result["runs_mpps"]
    return (
        f"{result['size']:>5}  {result['direction']:<9}  {result['kind']:<10}  "
        f"{result['mpps']:6.2f}  {min(runs):6.2f}  {max(runs):6.2f}  "
        f"{result['ratio']:5.0%} of {result['baseline']}"
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    directions = ["encrypt", "decrypt"]
    parser.add_argument(
        "--bin", type=Path, default=BUILT_PROGRAMS, help="the folder of warpseald and warpseal"
    )
    parser.add_argument("--engine", default="gpu", choices=["gpu", "cpu", "auto"])
    parser.add_argument("--seconds", type=float, default=0.3, help="timed, in each run")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[128, 1420], help="inner IP lengths"
    )
    parser.add_argument("--directions", nargs="+", default=directions, choices=directions)
    parser.add_argument(
        "--kinds",
        nargs="+",
        default=list(KINDS),
        choices=list(KINDS),
        help="their baselines are added",
    )
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)), help="the lane's")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each row")
    options = parser.parse_args()
    if not all(48 <= size <= 9000 for size in options.sizes):
        parser.error("--sizes: give 48 to 9000")
    if not 0.01 <= options.seconds <= 60:
        parser.error("--seconds: give 0.01 to 60")
    options.bin = options.bin.resolve()
    for program in ("warpseald", "warpseal"):
        if not (options.bin / program).is_file():
            parser.error(f"--bin: {options.bin} has no {program}")
    return options


def main() -> None:
    options = parse_options()
    if not options.json:
        print(" size  direction  kind          Mpps     min     max  ratio")
    for size in options.sizes:
        for direction in options.directions:
            for result in compare_kinds(options, size, direction):
                print(json.dumps(result) if options.json else as_row(result), flush=True)


if __name__ == "__main__":
    main()
