"""Linux reassembles nothing for net_af_packet, since it would mix the fragments of both wires."""

import re
import socket
import struct
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP, fragment
from scapy.layers.l2 import Ether
from scapy_peer import sa_of
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

IPV4 = 0x800
MAC = "02:00:00:00:00:01"  # of both ports, so that either takes a frame with the other's header
NEIGHBOURS = """neighbours = ( { address = "192.0.2.2"; mac = "02:00:00:00:00:99"; },
                               { address = "10.1.0.2"; mac = "02:00:00:00:00:02"; } );"""
SOL_PACKET, PACKET_FANOUT, PACKET_FANOUT_FLAG_DEFRAG = 263, 18, 0x8000
SHORT_BYTES, LONG_BYTES = 100, 1000
ESP_BYTES = 100  # at most, with the link header


def make_site(bed, arguments="", tunnel=None):
    """Returns the gateway, and the far ends of its plain and cipher wires."""
    ends = []
    for near, far in (("lan1", "host"), ("wan1", "peer")):
        bed.cable(near, far)
        run("ip", "link", "set", near, "address", MAC)
        ends.append(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        ends[-1].bind((far, IPV4))
        ends[-1].settimeout(30)
    devices = (f"net_af_packet0,iface=lan1{arguments}", f"net_af_packet1,iface=wan1{arguments}")
    return Gateway(bed, 1, [tunnel or Tunnel()], ENGINE + NEIGHBOURS, devices), *ends


def frame(packet):
    return bytes(Ether(src="02:00:00:00:00:02", dst=MAC) / packet)


def lone_fragments(gateway):
    return gateway.metric('drops_total{reason="reassembly_failed"')


@pytest.mark.parametrize("arguments", ["", ",qpairs=3"])
def test_a_fragment_from_the_cipher_wire_is_not_encrypted(bed, arguments):
    gateway, host, peer = make_site(bed, arguments)
    gateway.start()
    packet = IP(src="10.1.0.2", dst="10.2.0.2") / UDP(dport=9) / bytes(LONG_BYTES + SHORT_BYTES)
    forged, own = fragment(packet, LONG_BYTES)
    peer.send(frame(forged))
    host.send(frame(own))
    sent = peer.recv(2048)
    assert sent[23] == socket.IPPROTO_ESP
    assert len(own) < len(sent) < len(own) + ESP_BYTES
    wait_for(lambda: gateway.metric('port_received_packets_total{port="cipher"}') == 1)


def test_a_fragment_from_the_plain_wire_is_not_decrypted(bed):
    gateway, host, peer = make_site(bed)
    gateway.start()
    esp = struct.pack("!II", 5000, 1) + bytes(LONG_BYTES + SHORT_BYTES)
    first, last = fragment(IP(src="192.0.2.2", dst="192.0.2.1", proto=50) / esp, LONG_BYTES)
    host.send(frame(first))
    peer.send(frame(last))
    wait_for(lambda: gateway.metric('drops_total{reason="unknown_spi"') + lone_fragments(gateway))
    assert gateway.metric('drops_total{reason="unknown_spi"') == 0
    assert gateway.metric('port_received_packets_total{port="plain"}') == 1


def test_linux_holds_no_lone_fragments(bed):
    gateway, _, peer = make_site(bed)
    gateway.start()
    count = 100
    for number in range(count):
        lone = IP(src="192.0.2.2", dst="192.0.2.1", proto=50, id=number, flags="MF")
        peer.send(frame(lone / bytes(LONG_BYTES)))
    assert re.search(r"FRAG: inuse (\d+)", Path("/proc/net/sockstat").read_text())[1] == "0"
    wait_for(lambda: lone_fragments(gateway) == count)


def test_a_strangers_lone_fragments_do_not_shut_out_fragmented_esp(bed):
    tunnel = Tunnel(esn=False)
    gateway, host, peer = make_site(bed, tunnel=tunnel)
    gateway.start()
    count, step = 6000, 250  # a step fits the port's ring
    stranger = {"src": "192.0.2.66", "dst": "192.0.2.1", "proto": 50, "flags": "MF"}
    for number in range(count):
        peer.send(frame(IP(id=number, **stranger) / bytes(1400)))
        if (sent := number + 1) % step == 0:
            wait_for(lambda sent=sent: gateway.metric("port_received_packets_total") == sent, 10)

    inner = IP(src="10.2.0.2", dst="10.1.0.2") / UDP(dport=9) / (b"x" * LONG_BYTES)
    for part in fragment(IP(bytes(sa_of(tunnel, 2).encrypt(IP(bytes(inner))))), 600):
        peer.send(frame(part))
    assert host.recv(2048)[34:] == bytes(inner)[20:]
    wait_for(lambda: lone_fragments(gateway) == count)


def test_it_refuses_to_start_if_a_socket_has_the_flag(bed):
    """An inherited socket stands in for a driver that got round the daemon's setsockopt()."""
    gateway, host, _ = make_site(bed)
    host.setsockopt(SOL_PACKET, PACKET_FANOUT, struct.pack("I", PACKET_FANOUT_FLAG_DEFRAG << 16))
    command = (BIN / "warpseald", "--config", gateway.config)
    done = run(*command, check=False, timeout=20, pass_fds=[host.fileno()])
    assert done.returncode == 1
    assert "port net_af_packet0: Linux reassembles IPv4 fragments" in done.stderr
