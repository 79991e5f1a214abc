"""Runs `warpseal pcap`, and reads and writes its files without libpcap."""

import json
import struct

from testbed import BIN, ENGINE, Tunnel, run

ETHERNET, RAW_IP, COOKED, COOKED_2 = 1, 101, 113, 276
EVERYTHING = '["0.0.0.0/0", "::/0"]'


def write_pcap(path, records, link=ETHERNET, order="<"):
    """Each record is (nanoseconds, bytes), or has the original length as well."""
    with path.open("wb") as file:
        file.write(struct.pack(order + "IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, link))
        for time, frame, *length in records:
            sizes = (len(frame), *(length or [len(frame)]))
            file.write(struct.pack(order + "IIII", *divmod(time, 10**9), *sizes) + frame)
    return path


def write_pcapng(path, records, link=ETHERNET, order="<"):
    path.write_bytes(pcapng_section([link], [(0, *record) for record in records], order))
    return path


def pcapng_section(links, records, order="<", options=b""):
    """Each record is (interface, nanoseconds, bytes)."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    options += struct.pack(order + "HHB3xI", 9, 1, 9, 0)  # in nanoseconds
    blocks = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for number, link in enumerate(links):
        blocks.append(block(1, struct.pack(order + "HHI", link, 0, 65535 + number) + options))
    for interface, time, frame in records:
        fields = (interface, *divmod(time, 1 << 32), len(frame), len(frame))
        blocks.append(block(6, struct.pack(order + "IIIII", *fields) + frame))
    return b"".join(blocks)


def read_pcap(path):
    """For what warpseal writes. Returns the link type and the records."""
    data = path.read_bytes()
    magic, *_, link = struct.unpack_from("<IHHiIII", data)
    assert magic == 0xA1B23C4D
    records, at = [], 24
    while at < len(data):
        seconds, nanoseconds, size, original = struct.unpack_from("<IIII", data, at)
        assert size == original
        records.append((seconds * 10**9 + nanoseconds, data[at + 16 : at + 16 + size]))
        at += 16 + size
    return link, records


class Tool:
    """With site 1's config, whose ports do not exist."""

    def __init__(self, folder, tunnel=None, settings="", text=None, routes=""):
        self.folder = folder
        self.tunnel = tunnel or Tunnel(subnets=EVERYTHING)
        self.config = folder / "tool.conf"
        plain = "" if self.tunnel.layer2 else 'addresses = ["10.1.0.1/16", "2001:db8:1::1/64"];'
        self.config.write_text(f"""{ENGINE} {settings}
          state_dir = "state"; allow_research_ciphers = true;
          routes = ( {{ to = "0.0.0.0/0"; via = "192.0.2.9"; }} {routes} );
          ports = {{
            plain = {{ device = "0000:ff:1f.6"; {plain} }};
            cipher = {{ device = "0000:ff:1f.7"; addresses = ["192.0.2.1/24", "2001:db8::1/64"]; }};
          }};
          tunnels = ( {text or self.tunnel.config(1, 2)} );""")

    def command(self, direction, *arguments):
        return [BIN / "warpseal", "pcap", direction, "--config", self.config, *arguments]

    def convert(self, direction, source, *options):
        """Returns the output's path, and the counts."""
        output = self.folder / f"{direction}ed.pcap"
        counts = json.loads(
            run(*self.command(direction, "--json", *options, source, output)).stdout
        )
        parts = (counts[f"{direction}ed"], counts["bypassed"], counts["joined"])
        assert counts["read"] == sum(parts) + sum(counts["skipped"].values())
        return output, counts

    def round_trip(self, source):
        encrypted, counts = self.convert("encrypt", source)
        return *read_pcap(self.convert("decrypt", encrypted)[0]), counts
