"""Hosts on veths that leave checksums and segmentation to a NIC that is not there."""

import socket

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether
from scapy_peer import sa_of
from testbed import ENGINE, Gateway, Tunnel, run

MAC = "02:00:00:00:00:01"
PEER = 'neighbours = ( { address = "192.0.2.2"; mac = "02:00:00:00:00:99"; } );'


def start_two(bed, driver):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n, ipv6=True, offloads=True) for n in (1, 2)]
    tunnel, gateways = Tunnel(ipv6=True), []
    for site in (1, 2):
        devices = (f"{driver}0,iface=lan{site}", f"net_af_packet1,iface=wan{site}")
        gateways.append(Gateway(bed, site, [tunnel], ENGINE, devices).start())
    return hosts, gateways


@pytest.mark.parametrize("driver", ["net_af_packet", "net_pcap"])
def test_linux_accepts_tcp_and_udp_whose_checksums_were_unfinished(bed, driver):
    hosts, gateways = start_two(bed, driver)
    for site, host in enumerate(hosts, 1):
        run(*host, "ethtool", "-K", f"host{site}", "tso", "off")
    for address in ("10.2.0.2", "2001:db8:2::2"):
        run(*hosts[0], "ping", "-c1", "-w10", address)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        source, sink = (bed.socket_in(host, family) for host in hosts)
        sink.bind((address, 9100))
        sink.settimeout(10)
        for size in (0, 1, 1000, 1001):
            source.sendto(b"x" * size, (address, 9100))
            assert sink.recv(2048) == b"x" * size
        bed.copy_over_tcp(*hosts, address, 1 << 18)
    assert "segmentation" not in gateways[0].log.read_text()


@pytest.mark.parametrize("driver", ["net_af_packet", "net_pcap"])
def test_the_log_names_segmentation_offload(bed, driver):
    hosts, gateways = start_two(bed, driver)
    bed.copy_over_tcp(*hosts, "10.2.0.2", 20_000)
    gateways[0].await_log("longer than the MTU of lan1")
    assert "ethtool -K PEER tx off" in gateways[0].log.read_text()


def test_only_an_unfinished_checksum_is_changed(bed):
    ends = []
    for near, far in (("lan1", "host"), ("wan1", "peer")):
        bed.cable(near, far)
        ends.append(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        ends[-1].bind((far, 0x800))
        ends[-1].settimeout(10)
    run("ip", "link", "set", "lan1", "address", MAC)
    tunnel = Tunnel(esn=False)
    Gateway(bed, 1, [tunnel], ENGINE + PEER).start()

    def packet(layer, data, checksum=None, **header):
        return IP(src="10.1.0.2", dst="10.2.0.2", **header) / layer(chksum=checksum) / data

    def checksum_in(layer, data):
        return int.from_bytes(data[20 + (6 if layer is UDP else 16) :][:2], "big")

    def after_crossing(layer, sent):
        ends[0].send(bytes(Ether(src="02:00:00:00:00:02", dst=MAC) / sent).ljust(60, b"\xee"))
        return checksum_in(layer, bytes(sa_of(tunnel, 1).decrypt(IP(ends[1].recv(2048)[14:]))))

    def pseudo_header(layer, data):
        whole = IP(bytes(packet(layer, data)))
        return 0x0A01 + 2 + 0x0A02 + 2 + whole.proto + whole.len - 20

    for layer in (TCP, UDP):
        data = b"odd"
        right, unfinished = (
            checksum_in(layer, bytes(packet(layer, data))),
            pseudo_header(layer, data),
        )
        assert after_crossing(layer, packet(layer, data, unfinished)) == right
        for kept in (right, 0, unfinished + 1):
            assert after_crossing(layer, packet(layer, data, kept)) == kept
        data = bytes(12 if layer is TCP else 8)
        unfinished = pseudo_header(layer, data)
        assert after_crossing(layer, packet(layer, data, unfinished, flags="MF")) == unfinished

    # A UDP checksum that comes to zero is sent as all ones (RFC 768).
    data = checksum_in(UDP, bytes(packet(UDP, bytes(2)))).to_bytes(2, "big")
    assert after_crossing(UDP, packet(UDP, data, pseudo_header(UDP, data))) == 0xFFFF
