"""Two daemons on the GPU engine, between Linux hosts."""

import os

import pytest
from testbed import BIN, Gateway, Tunnel, run, sample_tunnels


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    probe = run(BIN / "warpseal-bench", "gateway", "--engine=gpu", "--seconds=0.1", check=False)
    if "the GPU engine cannot run" in probe.stderr and "WARPSEAL_REQUIRE_GPU" not in os.environ:
        pytest.skip(probe.stderr.strip())


@pytest.mark.parametrize("tunnel", sample_tunnels(), ids=lambda tunnel: tunnel.suite)
def test_tcp_crosses_both_ways(bed, tunnel):
    for gateway in bed.check_two_gateways('engine = "gpu";', tunnel):
        assert gateway.metric('engine_packets_total{engine="gpu"}') > 5000
        assert gateway.metric('engine_packets_total{engine="cpu"}') == 0
        gateway.stop()


def test_the_gpus_memory_is_as_nvidia_smi_gives_it(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    gateway = Gateway(bed, 1, [Tunnel()], 'engine = "gpu";').start()
    query = ("--query-gpu=memory.total", "--format=csv,noheader,nounits")
    total_mib = [int(line) for line in run("nvidia-smi", *query).stdout.split()]
    total = gateway.metric("gpu_memory_bytes")
    assert total / 2**20 == pytest.approx(sum(total_mib), abs=len(total_mib))
    assert 0 < gateway.metric("gpu_memory_used_bytes") < total
    assert 0 <= gateway.metric("gpu_busy_ratio") <= len(total_mib)
