"""The benchmark works and reports what it should. No speed is asserted."""

import itertools
import json
import sys
from pathlib import Path

import pytest
from testbed import BIN, run

BOTH_WAYS = "--direction encrypt,decrypt"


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


@pytest.mark.parametrize("direction", ["encrypt", "decrypt"])
@pytest.mark.parametrize("shape", ["--layer2 --size 1500 --mtu 1500", "--policies 100"])
def test_layer_2_in_fragments_and_policies(direction, shape):
    report = json.loads(bench(f"--json --direction {direction} {shape}").stdout)
    assert (report["lost"], report["reordered"], report["corrupt"]) == (0, 0, 0)
    assert report["verified"] > 0


def series(file, text):
    file.write_bytes(text)
    return run(BIN / "warpseal-bench", "series", "--json", file, check=False)


def test_a_series_as_windows_saves_it(tmp_path):
    flags = "--engine cpu --seconds 0.05 --lanes 2 --tunnels 300 --wrong-queue"
    text = f"# sizes\r\n\r\n{flags} --size 64,570 --direction encrypt,decrypt  # four\r\n"
    done = series(tmp_path / "runs.txt", text.encode("utf-16"))
    assert done.returncode == 0, done.stderr
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["size"], r["direction"][:2]) for r in reports] == [
        (64, "en"),
        (64, "de"),
        (570, "en"),
        (570, "de"),
    ]
    assert all(r["wrong_queue"] and r["verified"] > 0 for r in reports)


def sound_series(tmp_path, line):
    done = series(tmp_path / "runs.txt", f"--engine cpu --seconds 0.02 {line}".encode())
    assert done.returncode == 0, done.stdout + done.stderr
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    for report in reports:
        assert (report["lost"], report["reordered"], report["corrupt"]) == (0, 0, 0), report
        assert report["verified"] > 0, report
    return reports


def test_every_kind_of_traffic(tmp_path):
    versions = "--inner ipv4,ipv6 --outer ipv4,ipv6"
    flags = "--udp-encap=false,--udp-encap --vlan=false,--vlan"
    reports = sound_series(tmp_path, f"--size imix {BOTH_WAYS} {versions} {flags}")
    kinds = [(r["direction"], r["inner"], r["outer"], r["udp_encap"], r["vlan"]) for r in reports]
    ip, switch = ("ipv4", "ipv6"), (False, True)
    assert kinds == list(itertools.product(("encrypt", "decrypt"), ip, ip, switch, switch))


@pytest.mark.parametrize(
    "shape",
    [
        "--size 48 --flows 1000 --tunnels 7 --lanes 2 --wrong-queue",
        "--size 1280 --mtu 1280 --flows 10",
        "--size 1500 --mtu 1500 --layer2 --flows 10",
    ],
)
def test_kinds_combine_with_lanes_fragments_and_layer_2(tmp_path, shape):
    kinds = "--vlan,--inner=ipv6+--outer=ipv6+--udp-encap+--vlan"
    reports = sound_series(tmp_path, f"{shape} {BOTH_WAYS} {kinds}")
    assert [(r["outer"], r["udp_encap"]) for r in reports] == [("ipv4", False), ("ipv6", True)] * 2


def test_no_flow_matches_a_policy(tmp_path):
    shapes = "--policies=1,--policies=10000+--flows=100000"
    reports = sound_series(tmp_path, f"--size 128 {BOTH_WAYS} --inner ipv4,ipv6 {shapes}")
    assert [(r["policies"], r["flows"]) for r in reports] == [(1, None), (10000, 100000)] * 4


def test_the_text_names_the_traffic():
    text = bench("--inner ipv6 --udp-encap --vlan --flows 1000000").stdout
    assert "traffic  ipv6 in ipv4, ESP in UDP, VLAN\n  flows    1000000\n" in text


def test_a_wrong_line_of_a_series_is_named(tmp_path):
    done = series(tmp_path / "runs.txt", b"--size 64\n--size 64,big\n")
    assert done.returncode == 2
    assert "runs.txt:2" in done.stderr


def test_the_charts_are_drawn_from_the_published_results(tmp_path):
    root = Path(__file__).parents[2]
    run(sys.executable, root / "tools/bench/charts.py", "--to", tmp_path)
    drawn = sorted(chart.name for chart in tmp_path.glob("*.svg"))
    assert drawn == sorted(chart.name for chart in (root / "docs/charts").glob("*.svg"))
    assert "link ceiling" in (tmp_path / "sizes.svg").read_text()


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


@pytest.mark.parametrize(
    "wrong",
    [
        "--size 10",
        "--size big",
        "--suite des",
        "--lanes 0",
        "--inner ipv5",
        "--size 47 --inner ipv6",
        "--mtu 1400 --inner ipv6",
        "--flows 0",
        "--flows 3 --tunnels 4",
    ],
)
def test_a_wrong_option_is_named(wrong):
    done = bench(wrong, check=False)
    assert done.returncode == 2
    assert wrong.split()[0] in done.stderr
