"""Two daemons on the CPU engine, between Linux hosts."""

import os

from testbed import Gateway, Tunnel, run


def test_tcp_crosses_both_ways(bed):
    for gateway in bed.check_two_gateways('engine = "cpu";'):
        assert gateway.metric('engine_packets_total{engine="cpu"}') > 10000
        gateway.stop()


def test_two_lanes_on_tap_ports_and_fanned_out_queues(bed):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    settings = f'engine = "cpu"; dpdk = {{ cores = "{cores}"; }};'
    bed.cable("wan1", "wan2")
    tunnels = [Tunnel(bits=128)]
    host_b = bed.host(2)
    fanned = ("net_af_packet0,iface=lan2,qpairs=2", "net_af_packet1,iface=wan2,qpairs=2")
    Gateway(bed, 2, tunnels, settings, fanned).start()
    tapped = ("net_tap0,iface=tap1", "net_af_packet1,iface=wan1")
    gateway = Gateway(bed, 1, tunnels, settings, tapped).start()
    host_a = bed.host(1, link="tap1")
    assert " 0% packet loss" in run(*host_a, "ping", "-c3", "-i0.2", "10.2.0.2").stdout
    bed.copy_over_tcp(host_a, host_b, "10.2.0.2")
    bed.copy_over_tcp(host_b, host_a, "10.1.0.2")
    gateway.stop()
