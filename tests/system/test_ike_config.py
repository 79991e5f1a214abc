"""What --check says of a tunnel's `ike` group, and what a key manager is given."""

import datetime

import pytest
from control import Control
from cryptography.hazmat.primitives import serialization
from strongswan import IkeTunnel, Pki, psk_file
from testbed import BIN, ENGINE, ROOT, Gateway, run

EXAMPLE = (ROOT / "config/examples/ike/psk.conf").read_text()
WITH_PSK = 'psk_file = "example.psk";'
WITH_CERTIFICATE = 'certificate = "a.pem"; private_key_file = "a.key"; ca = "ca.pem";'


@pytest.fixture
def check(tmp_path):
    pki = Pki(tmp_path)
    pki.issue("a")
    pki.issue("b")
    pki.issue("old", datetime.timedelta(days=-1))
    locked = serialization.BestAvailableEncryption(b"password")
    (tmp_path / "locked.key").write_bytes(pki.as_pem(pki.key, locked))
    (tmp_path / "cut.pem").write_text((tmp_path / "ca.pem").read_text() * 2)
    (tmp_path / "cut.pem").write_text((tmp_path / "cut.pem").read_text()[:-100])
    files = {"example": "x" * 20, "empty": " \n", "two": "one\ntwo", "odd": "0x123", "short": "abc"}
    for name, text in files.items():
        (tmp_path / f"{name}.psk").write_text(text)
        (tmp_path / f"{name}.psk").chmod(0o600)

    def check_with(*changes):
        text = EXAMPLE
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "a.conf").write_text(text)
        return run(BIN / "warpseald", "--check", "--config", tmp_path / "a.conf", check=False)

    return check_with


def test_each_mistake_is_named(check):
    def with_certificate(old, new):
        return WITH_PSK, WITH_CERTIFICATE.replace(old, new)

    second = EXAMPLE[EXAMPLE.index("{\n  name") : EXAMPLE.rindex(")")].replace('"site-b"', '"c"')
    many = ", ".join(f'"10.1.{n}.0/24"' for n in range(255))
    for changes, complaint in [
        ((WITH_PSK, ""), "add psk_file, or certificate"),
        (("example.psk", "none.psk"), "No such file"),
        (("example.psk", "empty.psk"), "is empty"),
        (("example.psk", "two.psk"), "not one line"),
        (("example.psk", "odd.psk"), "pairs of hex digits"),
        ((WITH_PSK, WITH_PSK + WITH_CERTIFICATE), "psk_file is set as well"),
        (with_certificate('ca = "ca.pem";', ""), "ike.ca"),
        (with_certificate("a.key", "b.key"), "not the key of the certificate"),
        (with_certificate("a.key", "locked.key"), "with a password"),
        (with_certificate('"a.pem', '"a.key'), "holds no certificate"),
        (with_certificate("ca.pem", "cut.pem"), "a damaged one"),
        ((WITH_PSK, WITH_PSK + 'proposals = "aes128 gcm";'), "is not a proposal"),
        (("rekey_seconds = 3600", "rekey_seconds = 1"), "rekey_seconds"),
        (('"site-a.example"', '"a\\nb"'), "one line"),
        (('"ike";', '"static";'), "has static keys"),
        (('"192.0.2.2"', '"192.0.2.300"'), "192.0.2.300"),
        (('"192.0.2.2"', '"any"', 'remote_id = "site-b.example";', ""), "remote_id"),
        (('"192.0.2.2"', '"b.example"', 'remote_id = "site-b.example";', ""), "remote_id"),
        ((WITH_PSK, WITH_CERTIFICATE, 'remote_id = "site-b.example";', ""), "remote_id"),
        (('"192.0.2.2"', '"any"'), "is not known"),
        (("} );", "}, " + second.replace("10.2.", "10.3.") + ");"), "addresses and identities"),
        (('["10.1.0.0/24"]', f"[{many}]"), "at most 254 subnets"),
    ]:
        done = check(*changes)
        assert (done.returncode != 0, complaint in done.stderr) == (True, True), done.stderr


def test_what_is_sound_passes_with_the_right_warnings(check):
    assert check().stderr == ""
    assert check(WITH_PSK, WITH_CERTIFICATE, 'keying = "ike";', "").stderr == ""
    assert check('"192.0.2.2"', '"vpn.site-b.example"').stderr == ""
    expired = WITH_CERTIFICATE.replace('"a.', '"old.')
    for done, warning in (
        (check("example.psk", "short.psk"), "short enough"),
        (check(WITH_PSK, expired), "has expired"),
    ):
        assert (done.returncode, warning in done.stderr) == (0, True)


def test_a_key_manager_gets_every_connection_and_keys_as_editors_save_them(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    key = 'a "key" with é and spaces'
    saved = [f"{key}\r\n".encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")]
    saved.append(b"0x" + key.encode().hex().encode())
    for number, contents in enumerate(saved):
        psk_file(bed, name=f"{number}.psk")
        (bed.folder / f"{number}.psk").write_bytes(contents)
    ike = 'psk_file = "{}.psk"; remote_id = "peer-{}";'
    tunnels = [IkeTunnel(f"t{n}", ike=ike.format(n % len(saved), n)) for n in range(600)]
    for number, tunnel in enumerate(tunnels):
        tunnel.subnets = {1: "10.1.0.0/16", 2: f"10.{2 + number // 256}.{number % 256}.0/24"}
    gateway = Gateway(bed, 1, tunnels, ENGINE).start()
    control, pages = Control(gateway.socket), []
    while not pages or pages[-1]["next"]:
        after = {"after": pages[-1]["next"]} if pages else {}
        pages.append(control.do("list_connections", **after))
    listed = [one for page in pages for one in page["connections"]]
    assert (len(pages) > 1, [one["tunnel"] for one in listed]) == (
        True,
        sorted(t.name for t in tunnels),
    )
    assert {bytes.fromhex(one["psk"]).decode() for one in listed} == {key}
    assert {one["local_id"] for one in listed} == {"192.0.2.1"}
    assert control.do("hello")["host_interfaces"] == ["ws-cipher"]
    listener, asked = Control(gateway.socket), set()
    listener.do("hello", subscribe=True)
    for _ in range(2 * len(tunnels)):  # more than a sweep's, so they have to take turns
        asked.add(listener.receive()["tunnel"])
    assert len(asked) == len(tunnels)
    for shown in (gateway.log.read_text(), gateway.status("--json"), gateway.page()):
        assert not any(form in shown for form in ("with é", key.encode().hex()))


def test_the_last_ike_group_can_go_in_a_reload_but_the_first_needs_a_restart(bed):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    with_group, without = [IkeTunnel(ike=psk_file(bed))], [IkeTunnel()]
    gateway = Gateway(bed, 1, with_group, ENGINE).start()
    for tunnels in (without, with_group, without):
        gateway.configure(tunnels)
        gateway.reload()
    gateway.stop()
    gateway.start()
    gateway.configure(with_group)
    refused = gateway.reload(check=False)
    assert "first ike group" in refused.stderr
