"""Two daemons on the GPU engine, between Linux hosts."""

import os

import pytest
from testbed import BIN, run, sample_tunnels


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
