"""warpseal-bench rfc2544, against a daemon with the shipped configuration."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from testbed import BIN, ROOT, Gateway, run, wait_for

SEND, RECEIVE = (f"net_memif{n},role=client,id={n},socket=warpseal-line-rate" for n in (0, 1))
CORES = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
SHORT = ("--seconds", 0.2, "--resolution", 30, "--line-gbps", 0.05)


def shipped(bed, name, dpdk=""):
    lines = (ROOT / "config/examples/line-rate" / name).read_text().splitlines()
    made = Gateway(bed, 1, [])
    own = ("state_dir", "control_socket", "dpdk")
    made.adopt("\n".join([dpdk, *(line for line in lines if not line.startswith(own))]))
    return made


@pytest.fixture
def gateway(bed):
    return shipped(bed, "memif.conf").start()


def rfc2544(*flags, **options):
    flags = ("--send", SEND, "--receive", RECEIVE, *SHORT, *flags)
    return run(BIN / "warpseal-bench", "rfc2544", *flags, **options)


def start_as_server(bed, gateway, *flags):
    send, receive = (device.replace("client", "server") for device in (SEND, RECEIVE))
    flags = ("--send", send, "--receive", receive, "--metrics", f"127.0.0.1:{gateway.port}", *flags)
    log = bed.folder / "tester.log"
    with log.open("w") as errors:
        command = (BIN / "warpseal-bench", "rfc2544", *SHORT[2:], *flags)
        tester = bed.spawn(*command, stdout=subprocess.PIPE, stderr=errors)
    wait_for(lambda: "waiting up to" in log.read_text())
    return tester, log


def shared_files(process, name):
    """The inode and size of each mapping."""
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    found = re.findall(rf"^(\w+)-(\w+) \S+ \S+ \S+ (\d+) +/memfd:{name}", maps, re.M)
    return [(inode, int(end, 16) - int(start, 16)) for start, end, inode in found]


def test_it_measures_and_its_counts_are_the_gateways(bed, gateway):
    page = bed.folder / "report.html"
    flags = ("--metrics", f"127.0.0.1:{gateway.port}", "--sizes", "64,1518,imix", "--html", page)
    sizes = json.loads(rfc2544(*flags, "--json").stdout)["sizes"]
    for size, mean in zip(sizes, (64, 1518, (7 * 64 + 4 * 594 + 1518) / 12), strict=True):
        best = size["throughput"]
        assert best["sent"] == best["encrypted"] == best["received"] > 0
        assert best["gbps"] == pytest.approx(best["sent"] / 0.2 * (mean + 20) * 8e-9)
        assert best["gbps"] < 0.051
        assert 0 < best["latency_us"]["p50"] <= best["latency_us"]["p99"]
    longest = sum(trial["encrypted"] for trial in sizes[1]["by_load"])
    assert gateway.metric("tunnel_bytes_total") > 1500 * longest
    assert gateway.metric('port_generated_packets_total{port="cipher"}') < 10  # no fragments

    report = ElementTree.fromstring(page.read_text())
    assert len(report.findall(".//svg")) == 3
    rows = report.findall(".//table")[0][1:]
    assert [row[1].text for row in rows] == [f"{one['throughput']['mpps']:.4f}" for one in sizes]


def test_it_fails_where_it_would_prove_nothing(gateway):
    def complaint(*flags):
        done = rfc2544(*flags, check=False)
        assert (done.returncode != 0, done.stdout) == (True, "")
        return done.stderr

    assert "cannot read the gateway's metrics" in complaint("--metrics", "127.0.0.1:9")
    assert "198.18.0.0/15" in complaint("--destination", "10.2.0.2")
    metrics = ("--metrics", f"127.0.0.1:{gateway.port}")
    assert "do not arrive" in complaint(*metrics, "--destination", "198.19.9.9")
    assert "needs --config" in complaint(*metrics, "--direction", "duplex")
    assert "give --queues 1" in complaint(*metrics, "--queues", 2)
    assert "more than --queues" in complaint(*metrics, "--esp-queues", 2)
    for cores in ("1,1", "3-2", "x", "0-64"):
        assert "different cores" in complaint(*metrics, "--cores", cores)
    assert "1023" in complaint(*metrics, "--cores", 1023)

    def with_config(old, new):
        changed = gateway.config.with_suffix(".changed")
        changed.write_text(gateway.config.read_text().replace(old, new))
        return complaint(*metrics, "--direction", "decrypt", "--config", changed)

    assert "no tunnel between" in with_config("198.19.0.0", "198.19.1.0")
    assert "198.18.0.0/15" in with_config("198.18.255.", "192.0.2.")
    assert "passes none of the tester's ESP" in with_config("0xb0b1", "0xb0b2")


def test_it_sends_esp_past_the_replay_window_of_earlier_tests(gateway):
    flags = ("--metrics", f"127.0.0.1:{gateway.port}", "--sizes", "1518,imix", "--json")
    for _ in range(2):  # the second run starts behind the window
        done = rfc2544(*flags, "--direction", "decrypt", "--config", gateway.config)
        for size in json.loads(done.stdout)["sizes"]:
            best = size["throughput"]
            assert best["sent"] == best["decrypted"] == best["received"] > 0 == best["encrypted"]
        assert re.search(r"^imix at [\d.]+ Mpps, size 2 of 2, about \d+ s left", done.stderr, re.M)
    assert gateway.metric('tunnel_packets_total{tunnel="line-rate",direction="encrypt"}') == 0


def test_as_a_memif_server_it_names_what_does_not_fit(bed):
    gateway = shipped(bed, "memif-zero-copy.conf", "")
    text = gateway.config.read_text().replace("zero-copy=yes,", "")

    def complaint(old, new, *flags):
        gateway.config.write_text(text.replace(old, new))
        tester, log = start_as_server(bed, gateway, "--sizes", 1518, *flags)
        daemon = bed.spawn(BIN / "warpseald", "--config", gateway.config)
        assert tester.wait(timeout=60) == 1
        daemon.terminate()
        daemon.wait(timeout=20)
        return log.read_text()

    assert "give --queues 1" in complaint("", "", "--queues", 2)
    assert "has id=7" in complaint("id=1", "id=7")
    assert "bsize" in complaint("rsize=14", "rsize=10,bsize=1024")


@pytest.mark.skipif("," not in CORES, reason="two lanes need two cores")
def test_both_directions_cross_zero_copy_ports_with_two_queues(bed):
    gateway = shipped(bed, "memif-zero-copy.conf", f'dpdk = {{ cores = "{CORES}"; }};')
    alone = run(BIN / "warpseald", "--config", gateway.config, check=False)
    assert (alone.returncode, "needs its server to run first" in alone.stderr) == (1, True)

    flags = ("--direction", "duplex", "--config", gateway.config, "--sizes", "64,1518", "--json")
    flags += ("--queues", 2, "--esp-queues", 2, "--cores", CORES, "--seconds", 1)
    tester, log = start_as_server(bed, gateway, *flags)
    gateway.start()
    wait_for(lambda: "64 at" in log.read_text() or tester.poll() is not None)
    # The tester has the gateway's pool, once for each port, and memif's own files have no buffers.
    assert shared_files(tester, "packets") == 2 * shared_files(gateway.process, "packets") != []
    assert max(size for _, size in shared_files(tester, "memif_region")) < 2 << 20
    assert shared_files(gateway.process, "nohuge")[0] not in shared_files(tester, "nohuge")

    report = json.loads(tester.communicate(timeout=120)[0])
    assert (tester.returncode, report["queues"], report["cores"]) == (0, 2, 2)
    for size in report["sizes"]:
        best = size["throughput"]
        assert best["sent"] == best["encrypted"] + best["decrypted"] == best["received"]
        assert min(best["encrypted"], best["decrypted"]) > 0.3 * best["sent"]
        assert best["encrypt_gbps"] + best["decrypt_gbps"] == pytest.approx(best["gbps"])
    # More than the rings hold, so their buffers have gone round.
    assert gateway.metric('port_received_packets_total{port="cipher"}') > 2 * 2**14
    gateway.await_log("link down")
    gateway.stop()
