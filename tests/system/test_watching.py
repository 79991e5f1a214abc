"""warpseal trace and capture."""

import json
import re
import stat
import subprocess

import pytest
from scapy.all import ESP, ICMP, Dot1Q, Ether, rdpcap
from streams import Wire
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

POLICY = 'policies = ( { name = "no\\ntelnet"; action = "discard"; protocol = "udp"; } );'


@pytest.fixture
def scene(bed):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    tunnel = Tunnel()
    gateway, _ = (Gateway(bed, n, [tunnel], ENGINE + POLICY).start() for n in (1, 2))
    run(*hosts[0], "ping", "-c1", "-W30", "10.2.0.2")
    return hosts[0], gateway, tunnel


def begin(gateway, command, *words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = gateway.bed.spawn(BIN / "warpseal", command, "-c", gateway.config, *words, **pipes)
    assert re.match(b"waiting|capturing", process.stderr.readline())
    return process


def end(process):
    output, errors = process.communicate(timeout=30)
    assert process.returncode == 0, errors
    return output


def test_trace_says_what_became_of_each_packet_and_shows_no_key(bed, scene):
    host, gateway, tunnel = scene
    tracing = begin(gateway, "trace", "-n", 4, "ip")
    gateway.reload()
    run(*host, "ping", "-c1", "-W30", "10.2.0.2")
    run(*host, "ping", "-c1", "-W0.1", "10.9.0.1", check=False)
    with bed.socket_in(host) as client:
        client.bind(("", 999))
        client.sendto(b"", ("10.2.0.2", 23))
    text = end(tracing).decode()
    assert re.sub(r"(?m) at .*", "", text).splitlines() == [
        "packet 1",
        "  received plain   ICMP 10.1.0.2 > 10.2.0.2 type 8, 98 bytes",
        "  tunnel   tunnel-0",
        "  sent     cipher  ESP 192.0.2.1 > 192.0.2.2 SPI 0xc0001000 number 2, 154 bytes",
        "packet 2",
        "  received cipher  ESP 192.0.2.2 > 192.0.2.1 SPI 0xc0002000 number 2, 154 bytes",
        "  tunnel   tunnel-0",
        "  route    10.1.0.0/16",
        "  sent     plain   ICMP 10.2.0.2 > 10.1.0.2 type 0, 98 bytes",
        "packet 3",
        "  received plain   ICMP 10.1.0.2 > 10.9.0.1 type 8, 98 bytes",
        "  dropped  no_tunnel",
        "packet 4",
        "  received plain   UDP 10.1.0.2:999 > 10.2.0.2:23, 42 bytes",
        r"  policy   no\x0atelnet",
        "  dropped  policy",
    ]

    tracing = begin(gateway, "trace", "--json", "-n", 1, "--port", "cipher", "esp")
    run(*host, "ping", "-c1", "-W30", "10.2.0.2")
    text = end(tracing).decode()
    assert json.loads(text)["received"]["spi"] == tunnel.spi_from[2]
    assert not any(key.hex()[:16] in text for key in tunnel.key_from.values())


def test_a_capture_has_what_was_on_the_wires(bed, scene):
    host, gateway, _ = scene
    file = bed.folder / "both.pcapng"
    file.touch(0o644)
    wire = Wire(bed, [], "wan2")
    capturing = begin(gateway, "capture", "-w", file, "--json", "-n", 12, "icmp or esp")
    run(*host, "ping", "-c3", "-i0.05", "-W30", "10.2.0.2")
    assert json.loads(end(capturing)) == {"frames": 12, "missed": 0}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    frames = rdpcap(str(file))
    assert [frame[ICMP].type for frame in frames if ICMP in frame] == [8, 0] * 3
    sealed = [bytes(one) for one in frames if ESP in one and one[ESP].spi == 0xC0001000]
    assert sealed == [frame for frame, _ in wire.frames() if ESP in Ether(frame)]
    assert abs(frames[0].time - file.stat().st_mtime) < 60
    assert run("tcpdump", "-Z", "root", "-nr", file).stdout.count("ESP(spi=0xc0002000") == 3

    # Linux takes the tag off before the port gets the frame.
    tagged = bytes(Ether(dst="ff:ff:ff:ff:ff:ff", src="02:00:00:00:00:09") / Dot1Q(vlan=7)) + bytes(
        99
    )
    capturing = begin(gateway, "capture", "-w", "-", "-n", 1, "-s", 60, "vlan 7")
    script = (
        "import socket, sys; socket.socket(17, 3).sendto(bytes.fromhex(sys.argv[1]), ('host1', 0))"
    )
    run(*host, "python3", "-c", script, tagged.hex())
    file.write_bytes(end(capturing))
    assert [(bytes(one), one.wirelen) for one in rdpcap(str(file))] == [(tagged[:60], len(tagged))]


def test_refusals_name_their_cause_and_lose_nothing(bed, scene):
    _, gateway, _ = scene

    def complaint(command, *words):
        done = run(BIN / "warpseal", command, "-c", gateway.config, *words, check=False)
        return done.stderr if done.returncode == 1 else ""

    assert 'the filter "port and"' in complaint("trace", "port", "and")
    assert "traced 0 of 10" in complaint("trace", "--seconds", 0.1, "tcp")
    assert "not a capture" in complaint("capture", "-w", gateway.config)
    file = bed.folder / "first.pcapng"
    first = begin(gateway, "capture", "-w", file, "tcp")
    before = file.read_bytes()
    assert "is already running" in complaint("capture", "-w", file)
    assert file.read_bytes() == before
    first.terminate()
    assert end(first) == b"0 frames captured, 0 missed\n"
    wait_for(lambda: not complaint("capture", "-w", file, "--seconds", 0.01))
