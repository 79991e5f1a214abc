"""The control socket and reloads of a real daemon."""

import contextlib
import json
import os
import signal
import socket
import stat

import pytest
from control import Control
from streams import Stream
from strongswan import IkeTunnel
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

KEY = "c1" * 20


def sa(direction, site=1, **fields):
    ends = {"local": f"192.0.2.{site}", "remote": f"192.0.2.{3 - site}"}
    return {
        "tunnel": "tunnel-0",
        "direction": direction,
        "spi": 1000,
        **ends,
        "suite": "aes128gcm16",
        "key": KEY,
        **fields,
    }


@pytest.fixture
def gateway(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    return Gateway(bed, 1, [IkeTunnel()], ENGINE).start()


def two_gateways(bed, tunnels):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    return hosts, [Gateway(bed, n, tunnels, ENGINE).start() for n in (1, 2)]


def test_a_script_keys_a_tunnel_and_hears_its_events(bed):
    hosts, gateways = two_gateways(bed, [IkeTunnel()])
    events = Control(gateways[0].socket)
    events.do("hello", subscribe=True)
    run(*hosts[0], "ping", "-c1", "-W0.1", "10.2.0.2", check=False)
    acquire = events.receive()
    assert (acquire["event"], acquire["tunnel"], acquire["packet"]["source"]) == (
        "acquire",
        "tunnel-0",
        "10.1.0.2",
    )

    clients = [Control(gateway.socket) for gateway in gateways]
    for n in (0, 1):
        keys = {"spi": clients[n].do("allocate_spi")["spi"], "key": os.urandom(20).hex()}
        clients[n].do("add_sa", **sa("inbound", n + 1, **keys))
        clients[1 - n].do("add_sa", **sa("outbound", 2 - n, soft={"packets": 2}, **keys))
    for client in clients:
        client.close()
    run(*hosts[0], "ping", "-c3", "-i0.05", "-w5", "10.2.0.2")
    expiry = events.receive()
    assert (expiry["event"], expiry["hard"], expiry["sa"]["spi"]) == ("expire", False, keys["spi"])
    name = {"direction": "outbound", "spi": keys["spi"], "remote": "192.0.2.2"}
    assert events.do("query_sa", **name)["sa"]["bytes"] == 3 * 84
    events.do("delete_sa", **name)
    assert events.ask("query_sa", **name)["error"] == "not_found"


def test_bad_requests_are_named_and_never_show_a_key(gateway):
    client = Control(gateway.socket)
    for fields, complaint in [
        (sa("sideways"), "direction must be outbound or inbound"),
        (sa("inbound", spi=255), "spi must be a whole number from 256"),
        (sa("inbound", spi=-1), "spi must be"),
        (sa("inbound", key=KEY + "00"), "takes a key of 20 bytes"),
        (sa("inbound", key=KEY + "zz"), "key must be pairs of hex digits"),
        (sa("inbound", suite=KEY), "no suite of that name"),
        (sa("inbound", local=KEY), "local must be an IP address"),
        (sa("inbound", tunnel=KEY), "there is no tunnel"),
        (sa("inbound", hard={"byte": 5}), 'unknown field "byte"'),
        (sa("inbound", **{KEY: 1}), "unknown field"),
        (sa("inbound", udp={"local_port": 4500}), "udp.remote_port is missing"),
        (sa("inbound", version=2), "needs version 1"),
    ]:
        answer = client.ask("add_sa", id="mine", **fields)
        assert (answer["ok"], answer["id"]) == (False, "mine")
        assert complaint in answer["message"]
        assert KEY[:20] not in answer["message"]
    deep = b"[" * 30000 + b"]" * 30000
    for line in (b"\xff\x00", b"[]", b'{"key": "%s' % KEY.encode(), deep, b'{"id":%s}' % deep):
        client.socket.sendall(line + b"\r\n")
        assert client.receive()["error"] == "invalid"
    assert client.do("list_sas", tunnel="tunnel-0")["sas"] == []
    client.socket.sendall(b" " * 70000)
    assert "at most 65536 bytes" in client.receive()["message"]

    unended = Control(gateway.socket)
    unended.socket.sendall(b'{"version": 1, "op": "reload"}\n{"version": 1, "op": "hello"}')
    unended.socket.shutdown(socket.SHUT_WR)
    assert ["file" in unended.receive(), "daemon" in unended.receive(), unended.receive()] == [
        True,
        True,
        None,
    ]


def test_each_limit_is_reached_and_then_named(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    gateway = Gateway(bed, 1, [IkeTunnel()], ENGINE + "key_slots = 8192;").start()
    client = Control(gateway.socket)
    anywhere = {"local_selector": "10.1.0.0/16", "remote_selector": "10.2.0.0/24"}
    for op, most, fields_of in [
        ("add_sa", 4096, lambda n: sa("inbound", spi=1000 + n)),
        ("add_policy", 1024, lambda n: {"tunnel": "tunnel-0", "group": 1 + n, **anywhere}),
        ("allocate_spi", 65536, lambda n: {}),
    ]:
        for first in range(0, most, 256):
            requests = [{"version": 1, "op": op, **fields_of(first + n)} for n in range(256)]
            client.socket.sendall("".join(json.dumps(one) + "\n" for one in requests).encode())
            assert all(client.receive()["ok"] for _ in requests), (op, first)
        refusal = client.ask(op, **fields_of(most))
        assert (refusal["error"], str(most) in refusal["message"]) == ("limit", True)


def test_only_the_owner_is_served(gateway):
    assert stat.S_IMODE(gateway.socket.stat().st_mode) == 0o600
    gateway.socket.chmod(0o666)
    folder = os.open(gateway.socket.parent, os.O_PATH)
    gateway.socket.parent.chmod(0o711)
    try:
        os.seteuid(65534)
    except OSError:
        pytest.skip("there is no other user to be")
    try:
        stranger = Control(f"/proc/self/fd/{folder}/{gateway.socket.name}")
    finally:
        os.seteuid(0)
    assert stranger.receive()["error"] == "denied"


def test_rude_clients_disturb_neither_traffic_nor_others(bed):
    hosts, (gateway, _) = two_gateways(bed, [Tunnel()])
    stream = Stream(bed, *hosts, "10.2.0.2", 1000)
    deaf, mute = Control(gateway.socket), Control(gateway.socket)
    mute.socket.sendall(b'{"version": 1, "op": "hel')
    deaf.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        deaf.socket.sendall(b'{"version": 1, "op": "hello"}\n' * 1_000_000)
    for _ in range(20):
        with contextlib.closing(Control(gateway.socket)) as hasty:
            hasty.socket.sendall(b'{"version": 1, "op": "reload"}\n')
    gateway.reload()
    wait_for(lambda: Control(gateway.socket).ask("hello")["ok"])
    crowd = [Control(gateway.socket) for _ in range(70)]
    assert crowd[-1].receive()["error"] == "limit"
    crowd[0].do("hello")
    stream.check_whole()
    gateway.stop()
    assert not gateway.socket.exists()


def test_static_keys_roll_under_traffic(bed):
    old, new = Tunnel(), Tunnel()
    new.spi_from = {1: 5001, 2: 5002}
    hosts, gateways = two_gateways(bed, [old])
    streams = [Stream(bed, hosts[n], hosts[1 - n], f"10.{2 - n}.0.2", 1000) for n in (0, 1)]
    for sending, also in ((old, new), (new, old), (new, None)):
        sending.also_receives = also
        for gateway in gateways:
            gateway.configure([sending])
            gateway.reload()
            for stream in streams:
                stream.await_arrivals()
    for stream in streams:
        stream.check_whole()
    assert (
        gateways[0].metric('tunnel_packets_total{tunnel="tunnel-0",direction="encrypt"}')
        == streams[0].sent
    )
    assert gateways[0].metric('reloads_total{result="success"}') == 3


def test_a_bad_reload_is_reported_and_changes_nothing(bed):
    hosts, (gateway, _) = two_gateways(bed, [Tunnel()])
    good = gateway.config.read_text()
    for text, complaint in [
        (good.replace("suite", "suit"), 'did you mean "suite"'),
        (good[:-5], "site-1.conf:"),
        (good + "key_workers = 5;", "key_workers cannot change in a reload"),
    ]:
        gateway.config.write_text(text)
        done = gateway.reload(check=False)
        assert done.returncode == 1
        assert complaint in done.stderr
        assert "previous configuration is in use" in done.stderr
    gateway.config.unlink()
    answer = run(BIN / "warpseal", "reload", "--socket", gateway.socket, "--json", check=False)
    assert "cannot read it" in json.loads(answer.stdout)["errors"][0]
    assert gateway.metric("last_reload_successful") == 0
    assert gateway.metric('reloads_total{result="failure"}') == 4
    run(*hosts[0], "ping", "-c1", "-w5", "10.2.0.2")

    gateway.config.write_text(good)
    gateway.process.send_signal(signal.SIGHUP)
    wait_for(lambda: gateway.metric("last_reload_successful") == 1)
    gateway.stop()
    assert "cannot reach warpseald" in gateway.reload(check=False).stderr


def test_addresses_and_routes_from_the_command_line(bed):
    hosts, gateways = two_gateways(bed, [Tunnel(subnets='["10.0.0.0/8"]')])

    def change(*words):
        return run(BIN / "warpseal", *words, "--config", gateways[0].config, check=False)

    def answers(host, address):
        return run(*host, "ping", "-c1", "-W0.5", address, check=False).returncode == 0

    run(*hosts[0], "ip", "address", "add", "10.7.0.1/32", "dev", "host1")
    for verb, works in (("add", True), ("delete", False)):
        assert change("address", verb, "plain", "10.1.0.9/16").returncode == 0
        via = ["10.1.0.2"] if works else []
        assert change("route", verb, "plain", "10.7.0.0/24", *via).returncode == 0
        gateways[0].reload()
        assert (answers(hosts[0], "10.1.0.9"), answers(hosts[1], "10.7.0.1")) == (works, works)
    assert "not a neighbour" in change("route", "add", "plain", "10.7.0.0/24", "192.0.2.9").stderr
    assert "edit that and reload" in change("address", "delete", "plain", "10.1.0.1").stderr
