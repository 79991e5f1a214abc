"""The benchmark works and reports what it should. No speed is asserted."""

import json

import pytest
from testbed import BIN, run


def bench(arguments, check=True):
    command = f"gateway --engine cpu --seconds 0.1 {arguments}".split()
    return run(BIN / "warpseal-bench", *command, check=check)


@pytest.mark.parametrize("direction", ["encrypt", "decrypt"])
@pytest.mark.parametrize(
    ("size", "mean_size", "lanes"), [("1420", 1420, 1), ("imix", (7 * 64 + 4 * 570 + 1420) / 12, 2)]
)
def test_json(direction, size, mean_size, lanes):
    shape = f"--direction {direction} --size {size} --tunnels 5 --lanes {lanes}"
    report = json.loads(bench(f"--json --suite aes128gcm16 {shape}").stdout)
    assert (report["lost"], report["reordered"], report["corrupt"]) == (0, 0, 0)
    assert (report["gpu_share"], report["cores"]) == (0, lanes)
    assert report["verified"] > 0
    assert report["seconds"] >= 0.1
    assert report["gbps"] == pytest.approx(report["mpps"] * mean_size * 8e-3, rel=0.01)
    assert 0 < report["p50_us"] <= report["p99_us"]
    assert "link_ceiling_gbps" in report


@pytest.mark.parametrize("direction", ["encrypt", "decrypt"])
def test_short_epochs_on_cipher_workers(direction):
    shape = f"--direction {direction} --suite seal-sha256 --epoch-bytes 65536 --cipher-workers 1"
    report = json.loads(bench(f"--json {shape}").stdout)
    assert (report["lost"], report["reordered"], report["corrupt"]) == (0, 0, 0)
    assert report["verified"] > 0
    assert report["cores"] >= 2


def test_keys_reports_every_suite():
    report = json.loads(run(BIN / "warpseal-bench", "keys", "--engine=cpu", "--json").stdout)
    rates = {r["suite"]: r["keys_per_second"] for r in report["results"] if r["workers"] == 1}
    assert len(rates) == 18
    assert min(rates.values()) > 0


def test_ciphers_reports_each_beside_its_peer():
    results = json.loads(run(BIN / "warpseal-bench", "ciphers", "--json").stdout)["results"]
    assert {result["peer"] for result in results} == {"OpenSSL", "Crypto++", "our portable code"}
    assert all(result["gbps"] > 0 and result["peer_gbps"] > 0 for result in results)


def test_a_load_offers_less_than_the_top_rate():
    report = json.loads(bench("--json --load 0.1").stdout)
    assert 0 < report["mpps"] <= 0.11 * report["top_mpps"]


def test_the_figure_comes_with_its_caveats():
    line = next(line for line in bench("").stdout.splitlines() if "Gbps" in line)
    assert "in-memory ports, no NIC" in line
    assert "GPU share 0%" in line


@pytest.mark.parametrize("wrong", ["--size 10", "--size big", "--suite des", "--lanes 0"])
def test_a_wrong_option_is_named(wrong):
    done = bench(wrong, check=False)
    assert done.returncode == 2
    assert wrong.split()[0] in done.stderr
