"""Two daemons on the GPU engine, between Linux hosts."""

import os

import pytest
from testbed import BIN, run


def test_tcp_crosses_both_ways(bed):
    probe = run(BIN / "warpseal-bench", "gateway", "--engine=gpu", "--seconds=0.1", check=False)
    if "the GPU engine cannot run" in probe.stderr and "WARPSEAL_REQUIRE_GPU" not in os.environ:
        pytest.skip(probe.stderr.strip())
    for gateway in bed.check_two_gateways('engine = "gpu";'):
        assert gateway.metric('engine_packets_total{engine="gpu"}') > 10000
        assert gateway.metric('engine_packets_total{engine="cpu"}') == 0
        gateway.stop()
