"""The gateway benchmark's duplex, spread and no-drop runs, and its checks. No speed is asserted."""

import itertools
import json
from pathlib import Path

import pytest
from testbed import BIN, run

ALL_WAYS = "--direction encrypt,decrypt,duplex"
SERIES = Path(__file__).parents[2] / "tools/bench/series"


def bench(arguments, seconds=0.03):
    command = f"gateway --engine cpu --seconds {seconds} {arguments}".split()
    return run(BIN / "warpseal-bench", *command, check=False)


def report_of(arguments, status=0):
    done = bench(f"--json {arguments}")
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def series(tmp_path, line, seconds=0.02):
    file = tmp_path / "runs.txt"
    file.write_text(f"--engine cpu --seconds {seconds} {line}")
    done = run(BIN / "warpseal-bench", "series", "--json", file, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    for report in reports:
        assert (report["lost"], report["reordered"], report["corrupt"]) == (0, 0, 0), report
        assert report["verified"] > 0, report
    return reports


def test_each_direction_has_its_own_rate(tmp_path):
    reports = series(tmp_path, ALL_WAYS)
    assert [(r["encrypt_gbps"] > 0, r["decrypt_gbps"] > 0, r["esp_source"]) for r in reports] == [
        (True, False, None),
        (False, True, "prepared"),
        (True, True, "templates"),
    ]
    for report in reports:
        assert report["gbps"] == pytest.approx(report["encrypt_gbps"] + report["decrypt_gbps"])
        assert report["gbps"] == pytest.approx(report["mpps"] * 1420 * 8e-3)
        assert (report["top_gbps"], report["descriptors"]) == (report["gbps"], 32768)


@pytest.mark.parametrize(
    ("shapes", "esp_source"),
    [
        ("--suite aes256gcm16,seedgcm16 --size imix --tunnels 5 --flows 50 --lanes 2", "templates"),
        ("--layer2,--udp-encap+--vlan,--inner=ipv6+--outer=ipv6", "templates"),
        ("--suite aes128-sha256,chacha20poly1305,seal-sha256 --tunnels 3 --lanes 2", "cpu"),
        ("--outer=ipv6+--udp-encap,--size=1500+--mtu=1500+--lanes=2,--flows=100000", "cpu"),
    ],
)
def test_duplex_makes_esp_of_every_kind(tmp_path, shapes, esp_source):
    reports = series(tmp_path, f"--direction duplex {shapes}")
    assert {report["esp_source"] for report in reports} == {esp_source}
    assert all(report["decrypt_gbps"] > 0 for report in reports)


def test_spread_puts_flows_on_all_queues_and_an_sa_on_one(tmp_path):
    shapes = "--tunnels=1,--flows=1,--flows=1000,--tunnels=100"
    reports = series(tmp_path, f"--spread --lanes 3 --size 64 --direction duplex {shapes}")
    queues = [(report["plain_queues"], report["esp_queues"]) for report in reports]
    assert queues == [(3, 1), (1, 1), (3, 1), (3, 3)]


@pytest.mark.parametrize("arrival", ["--spread", "--wrong-queue"])
def test_nothing_is_lost_between_lanes(tmp_path, arrival):
    shapes = "--size=64,--size=256+--suite=seal-sha256+--epoch-bytes=65536+--tunnels=2"
    assert len(series(tmp_path, f"{arrival} --lanes 3 {ALL_WAYS} {shapes}")) == 6


def test_threads_share_a_queue_in_order(tmp_path):
    shapes = "--size=64+--descriptors=256,--size=1500+--mtu=1500"
    reports = series(tmp_path, f"--tester-threads 4 {ALL_WAYS} {shapes}", seconds=0.1)
    assert [report["tester_threads"] for report in reports] == [4] * 6


@pytest.mark.parametrize("shape", ["decrypt", "duplex --spread --lanes 2"])
def test_no_drop_reports_its_best_trial(shape):
    report = report_of(f"--no-drop --direction {shape}")
    assert (report["lost"], report["esp_source"]) == (0, "templates")
    assert report["seconds"] >= 0.03
    trials = report["trials"]
    passed = [trial for trial in trials if trial["failed_by"] is None]
    assert all(trial["lost"] == 0 for trial in passed)
    assert report["offered_gbps"] == max(trial["offered_gbps"] for trial in passed)
    assert 0 < report["gbps"] <= 1.01 * report["offered_gbps"] <= 1.01 * report["top_gbps"]
    for rate, group in itertools.groupby(trials, lambda trial: trial["offered_gbps"]):
        failures = [trial["failed_by"] is not None for trial in group]
        if rate > report["offered_gbps"]:
            assert failures == [True] * 3
        else:
            assert failures in ([False], [True, False], [True, True, False])


def test_no_rate_passes_if_each_trial_loses_one_packet():
    report = report_of("--no-drop --plant loss --size 64", status=1)
    assert report["gbps"] == 0
    assert all(trial["lost"] >= 1 and trial["failed_by"] for trial in report["trials"])


def test_a_source_that_falls_behind_does_not_pass():
    # It can offer 256 packets in 2 ms.
    most_gbps = 256 / 2e-3 * 64 * 8e-9
    done = bench("--json --no-drop --size 64 --tester-threads 1 --plant late-sources")
    report = json.loads(done.stdout)
    too_fast = [trial for trial in report["trials"] if trial["offered_gbps"] > 1.2 * most_gbps]
    if not too_fast:
        pytest.skip("the top rate is too low on this machine")
    assert all(trial["failed_by"] is not None for trial in too_fast)
    assert report["gbps"] <= 1.2 * most_gbps
    assert report["limited_by"] == "sources"


def test_a_full_queue_loses_packets():
    report = report_of("--load 4 --descriptors 256 --suite seed-sha256")
    assert report["lost"] > 0
    assert (report["reordered"], report["descriptors"]) == (0, 256)


@pytest.mark.parametrize(
    ("fault", "direction", "field"),
    [
        ("loss", "encrypt", "lost"),
        ("loss", "duplex", "lost"),
        ("reordering", "encrypt", "reordered"),
        ("reordering", "decrypt", "reordered"),
        ("repeated-sequence", "encrypt", "reordered"),
        ("corruption", "encrypt", "corrupt"),
        ("corruption", "decrypt", "corrupt"),
    ],
)
def test_a_planted_fault_is_noticed(fault, direction, field):
    report = report_of(f"--plant {fault} --direction {direction} --tester-threads 2", status=1)
    assert report[field] > 0
    if field != "lost":
        assert report["lost"] == 0


@pytest.mark.parametrize(("part", "threads"), [("sources", 1), ("sinks", 2)])
def test_a_slow_tester_is_named(part, threads):
    text = bench(f"--plant slow-{part} --size 64 --tester-threads {threads}", seconds=0.5).stdout
    assert f"the benchmark's {part}, not the gateway, limited this rate" in text


def test_the_text_says_what_was_done():
    text = bench("--direction duplex --spread --lanes 2 --descriptors 4096").stdout
    assert "arrival  as by RSS: plain queues 2, ESP queues 1\n" in text
    assert " decrypted, at once\n" in text
    assert "4096 descriptors in each receive queue; ESP made without pause, from templates" in text


@pytest.mark.parametrize(
    "wrong",
    [
        "--descriptors 3000",
        "--descriptors 65536",
        "--no-drop --load 0.5",
        "--spread --wrong-queue --lanes 2",
        "--mtu 1400 --no-drop",
        "--installs 10 --no-drop",
        "--tester-threads 0",
    ],
)
def test_a_wrong_option_is_named(wrong):
    done = bench(wrong)
    assert done.returncode == 2
    assert wrong.split()[0] in done.stderr


def test_the_series_of_one_tunnel_is_valid(tmp_path):
    # A series is read whole before it runs, so only the added line may be refused.
    text = (SERIES / "one_tunnel.txt").read_text()
    (tmp_path / "runs.txt").write_text(text + "--size big\n")
    done = run(BIN / "warpseal-bench", "series", tmp_path / "runs.txt", check=False)
    assert f"runs.txt:{len(text.splitlines()) + 1}: --size" in done.stderr
