"""Two daemons on the CPU engine, between Linux hosts."""

import os

import pytest
from testbed import Gateway, Tunnel, run, sample_tunnels


@pytest.mark.parametrize("tunnel", sample_tunnels(), ids=lambda tunnel: tunnel.suite)
def test_tcp_crosses_both_ways(bed, tunnel):
    workers = 2 if tunnel.suite.startswith("seed") else 0
    for gateway in bed.check_two_gateways(f'engine = "cpu"; cipher_workers = {workers};', tunnel):
        assert gateway.metric('engine_packets_total{engine="cpu"}') > 5000
        if tunnel.settings:
            assert gateway.metric("keys_built_total") > 1000
            assert "research cipher" in gateway.log.read_text()
        gateway.stop()


def test_two_lanes_on_tap_ports_and_fanned_out_queues(bed):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    settings = f'engine = "cpu"; dpdk = {{ cores = "{cores}"; }};'
    bed.cable("wan1", "wan2")
    tunnels = [Tunnel(suite="aes128gcm16")]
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
