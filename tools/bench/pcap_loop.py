"""What the scripts share that run a gateway between a looping net_pcap port and net_null."""

import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

BUILT_PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bin"
PCAP_PORT_MAC = bytes.fromhex("027063617000")
NULL_DEVICE = "net_null0,no-rx=1"
UDP = 17


def looping_device(capture: Path) -> str:
    return f"net_pcap0,rx_pcap={capture},infinite_rx=1"


def link_header(is_ipv6: bool = False, vlan: int | None = None) -> bytes:
    """Of a frame for the net_pcap port."""
    tag = struct.pack(">2H", 0x8100, vlan) if vlan else b""
    return (
        PCAP_PORT_MAC
        + bytes.fromhex("020000000002")
        + tag
        + (b"\x86\xdd" if is_ipv6 else b"\x08\0")
    )


def udp_packet(source: bytes, destination: bytes, ports: tuple[int, int], size: int) -> bytes:
    """An IP packet of `size` bytes. It has no UDP checksum, which a gateway does not read."""
    addresses = source + destination
    if len(source) == 16:
        header = struct.pack(">IHBB", 6 << 28, size - 40, UDP, 64) + addresses
    else:
        start = struct.pack(">BBHHHBB", 0x45, 0, size, 0, 0, 64, UDP)
        checksum = -sum(struct.unpack(">9H", start + addresses)) % 0xFFFF
        header = start + struct.pack(">H", checksum) + addresses
    return (header + struct.pack(">4H", *ports, size - len(header), 0)).ljust(size, b"\x5a")


def write_capture(file: Path, frames: Iterable[bytes]) -> None:
    with file.open("wb") as capture:
        capture.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for frame in frames:
            capture.write(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame)


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(ready: Callable[[str], object], process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + 60
    while not ready(text := log.read_text(errors="replace")):
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"error: {process.args!r} did not run:\n{text}")
        time.sleep(0.01)
    return text
