#!/usr/bin/env python3
"""idle_tunnels.py [COUNT...]: the CPU time that warpseald takes with that many idle tunnels, and
how long `warpseal status` takes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from running_daemon import BIN, running_daemon, static_sa

SECONDS = 10


def write_config(folder: Path, count: int) -> Path:
    tunnels = ",".join(
        f"""{{ name = "t{n}"; local = "192.0.2.1"; remote = "192.0.2.2"; suite = "aes128gcm16";
        local_subnets = ["172.16.0.0/24"]; remote_subnets = ["10.{n // 256}.{n % 256}.0/24"];
        outbound = {static_sa(256 + n)}; inbound = {static_sa(256 + n)}; }}"""
        for n in range(count)
    )
    (folder / "conf").write_text(f"""engine = "cpu"; state_dir = "state"; control_socket = "socket";
      metrics = {{ listen = "off"; }};
      ports = {{
        plain = {{ device = "net_null0,no-rx=1"; addresses = ["172.16.0.1/24"]; }};
        cipher = {{ device = "net_null1,no-rx=1"; addresses = ["192.0.2.1/24"]; }};
      }};
      tunnels = ( {tunnels} );""")
    return folder / "conf"


def cpu_seconds(pid: int) -> tuple[float, float]:
    """Of the lanes, and of all other threads."""
    used = [0.0, 0.0]
    for thread in Path(f"/proc/{pid}/task").iterdir():
        is_lane = (thread / "comm").read_text().startswith("lane")
        used[0 if is_lane else 1] += int((thread / "schedstat").read_text().split()[0]) / 1e9
    return used[0], used[1]


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with running_daemon(write_config(folder, count)) as daemon:
            time.sleep(5)
            before = cpu_seconds(daemon)
            time.sleep(SECONDS)
            after = cpu_seconds(daemon)
            start = time.monotonic()
            status = (BIN / "warpseal", "status", "--socket", folder / "socket")
            subprocess.run(list(map(str, status)), check=True, stdout=subprocess.DEVNULL)
            took = time.monotonic() - start
    lane, others = ((end - begin) / SECONDS for begin, end in zip(before, after, strict=True))
    print(f"{count} tunnels: lane {lane:.1%} of a core, others {others:.2%}; status {took:.1f} s")


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["1", "10000", "65536"]:
        measure(int(argument))
