"""Nothing that arrived before a port was ready enters the pipeline, and no input file is cut."""

import contextlib
import socket
import threading

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

IPV4 = 0x800
PCAP_MAC = "02:70:63:61:70:00"  # of the first net_pcap port, whatever it reads
PEER = 'neighbours = ( { address = "192.0.2.2"; mac = "02:00:00:00:00:99"; } );'
EARLY_BYTES, LATE_BYTES = 20, 500
# Linux leaves a socket unbound for some milliseconds, which a sender on a busy machine can miss.
STARTS = 3


def frame(size, flow=0):
    """For the tunnel, from a host on the plain side."""
    packet = IP(src="10.1.0.2", dst="10.2.0.2") / UDP(sport=1024 + flow, dport=9) / bytes(size)
    return bytes(Ether(src="02:00:00:00:00:02", dst=PCAP_MAC) / packet)


class Wires:
    """The far ends of site 1's cables."""

    def __init__(self, bed):
        self.host, self.peer = (socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) for _ in "12")
        for end, near, far in ((self.host, "lan1", "host"), (self.peer, "wan1", "peer")):
            bed.cable(near, far)
            end.bind((far, IPV4))
        run("ip", "link", "set", "lan1", "address", PCAP_MAC)
        # At layer 2 the tunnel would carry their listener reports.
        run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
        self.peer.settimeout(30)

    def check_only_a_late_frame_crosses(self, gateway):
        self.host.send(frame(LATE_BYTES))
        first = self.peer.recv(2048)
        assert first[23] == socket.IPPROTO_ESP
        assert len(first) > LATE_BYTES
        wait_for(lambda: gateway.metric("tunnel_packets_total") > 0)
        assert gateway.metric("tunnel_packets_total") == 1
        gateway.stop()


@contextlib.contextmanager
def flood(bed, send):
    """For a million frames at most."""
    stopping = threading.Event()

    def repeat():
        for _ in range(50_000):
            for _ in range(20):
                send()
            if stopping.wait(0.001):
                return

    sending = bed.thread(repeat)
    try:
        yield
    finally:
        stopping.set()
        sending.join()


@pytest.mark.parametrize("arguments", ["", ",qpairs=3"])
def test_clear_frames_from_the_cipher_wire_are_not_encrypted(bed, arguments):
    wires, forged = Wires(bed), frame(EARLY_BYTES)
    devices = (f"net_af_packet0,iface=lan1{arguments}", "net_af_packet1,iface=wan1")
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE + PEER, devices)
    for _ in range(STARTS):
        with flood(bed, lambda: wires.peer.send(forged)):
            gateway.start()
        wires.check_only_a_late_frame_crosses(gateway)


def test_loopback_frames_do_not_cross_at_layer_2(bed):
    wires = Wires(bed)
    gateway = Gateway(bed, 1, [Tunnel(layer2=True)], ENGINE + PEER, plain="")
    with socket.socket(type=socket.SOCK_DGRAM) as local:
        local.bind(("127.0.0.1", 0))
        for _ in range(STARTS):
            with flood(bed, lambda: local.sendto(bytes(EARLY_BYTES), local.getsockname())):
                gateway.start()
            wires.check_only_a_late_frame_crosses(gateway)


@pytest.mark.parametrize(
    ("device", "count"),
    [
        ("net_af_packet0,iface=lan1", 600),
        ("net_af_packet0,iface=lan1,qpairs=2,framecnt=1024", 2200),
        ("net_pcap0,iface=lan1", 1),
        ("net_pcap0,iface=lan1", 20_000),
        ("net_pcap0,rx_iface_in=lan1,tx_iface=lan1", 600),
    ],
)
def test_a_ports_own_early_frames_are_discarded(bed, device, count):
    """The cipher port reads a pipe, which holds the start up after the plain port is opened."""
    wires, pipe, empty = Wires(bed), bed.folder / "pipe", bed.folder / "empty.pcap"
    run("mkfifo", pipe)
    wrpcap(str(empty), [], linktype=1)
    early = [frame(EARLY_BYTES, flow) for flow in range(16)]

    def send_early_frames():
        with pipe.open("wb") as held:
            for number in range(count):
                wires.host.send(early[number % len(early)])
            held.write(empty.read_bytes())

    devices = (device, f"net_pcap1,rx_pcap={pipe},tx_iface=wan1")
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE + PEER, devices)
    threading.Thread(target=send_early_frames, daemon=True).start()
    gateway.start()
    assert gateway.metric('port_missed_packets_total{port="plain"}') == 0
    wires.check_only_a_late_frame_crosses(gateway)


@pytest.mark.parametrize("loops", [False, True])
def test_a_capture_file_is_input(bed, loops):
    count, file = 100, bed.folder / "input.pcap"
    wrpcap(str(file), [frame(EARLY_BYTES)] * count, linktype=1)
    devices = (f"net_pcap0,rx_pcap={file},infinite_rx={int(loops)}", "net_null0,no-rx=1")
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE + PEER, devices).start()
    wait_for(lambda: gateway.metric("tunnel_packets_total") >= count * (1 + loops))
    assert loops or gateway.metric("tunnel_packets_total") == count
    gateway.stop()
