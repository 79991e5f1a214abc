"""What the log, the status and the metrics say about a tunnel and its peer."""

import json
import time

import pytest
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for


def status(gateway, *flags):
    return run(BIN / "warpseal", "status", "--socket", gateway.socket, *flags).stdout


def tunnel_of(gateway):
    return json.loads(status(gateway, "--json"))["tunnels"][0]


def test_a_dead_peer_is_named_until_it_answers_again(bed):
    bed.cable("wan1", "wan2")
    host, _ = (bed.host(n, ipv6=True) for n in (1, 2))
    tunnel = Tunnel(ipv6=True)
    near, far = (Gateway(bed, n, [tunnel], ENGINE).start() for n in (1, 2))
    assert near.metric("tunnel_last_received_timestamp_seconds") == 0
    assert tunnel_of(near)["seconds_since_received"] is None

    before = time.time()
    run(*host, "ping", "-c5", "-i0.05", "-s972", "-W30", "10.2.0.2")
    received = near.metric("tunnel_last_received_timestamp_seconds")
    assert before <= received <= time.time()
    healthy = status(near)
    assert "DROPPED" not in healthy
    assert healthy.count("5.0 kB") == 2
    assert tunnel_of(near)["sa_age_seconds"] == pytest.approx(time.time() - before, abs=10)

    far.stop()
    bed.spawn(*host, "ping", "-q", "-c600", "-i0.2", "10.2.0.2")
    wait_for(lambda: "is sending, but nothing comes back" in near.log.read_text())
    assert tunnel_of(near)["trouble"] == "no_answer"
    assert "MTU" in status(near).split("nothing comes back")[1]
    assert near.metric("tunnel_last_received_timestamp_seconds") == received

    far.start()
    wait_for(lambda: "is receiving again" in near.log.read_text())
    assert tunnel_of(near)["trouble"] is None


def test_drops_count_for_their_own_tunnel(bed):
    bed.cable("wan1", "wan2")
    host, _ = (bed.host(n) for n in (1, 2))
    tunnels = [Tunnel(0), Tunnel(1)]
    near = Gateway(bed, 1, tunnels, ENGINE).start()
    tunnels[1].key_from[1] = bytes(36)
    far = Gateway(bed, 2, tunnels, ENGINE).start()
    run(*host, "ping", "-c7", "-i0.05", "-W0.2", "10.2.1.2", check=False)
    run(*host, "ping", "-c3", "-i0.05", "-t1", "-W0.2", "10.2.0.2", check=False)
    run(*host, "ping", "-c2", "-i0.05", "-W30", "10.2.0.2")

    def drops(gateway, direction):
        series = 'tunnel_drops_total{{tunnel="tunnel-{}",direction="{}"'
        return [gateway.metric(series.format(number, direction)) for number in (0, 1)]

    assert (drops(near, "encrypt"), drops(near, "decrypt")) == ([3, 0], [0, 0])
    assert (drops(far, "encrypt"), drops(far, "decrypt")) == ([0, 0], [0, 7])
    far.reload()
    assert drops(far, "decrypt") == [0, 7]
