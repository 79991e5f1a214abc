"""warpseal doctor --loopback, on veths."""

import json
import os
import pwd

from testbed import BIN, Gateway, Tunnel, run

TRIALS = ("link", "engine", "frames", "sizes", "tags", "multicast", "rss", "steering", "rate")


def loopback(gateway, *ports):
    flags = ("--json", "--user", pwd.getpwuid(os.getuid()).pw_name, "--config", gateway.config)
    checks = json.loads(
        run(BIN / "warpseal", "doctor", *flags, "--loopback", *ports, check=False).stdout
    )
    return [(c["verdict"], c["finding"]) for c in checks if c["check"] in TRIALS]


def faults_in(findings):
    return [(verdict, finding) for verdict, finding in findings if verdict != "ok"]


def gateway_on(bed, driver, more=""):
    devices = [f"{driver}0,iface=lan1{more}", f"{driver}1,iface=wan1{more}"]
    return Gateway(bed, 1, [Tunnel()], 'engine = "cpu";', devices)


def test_a_cable_passes_all_but_what_linux_and_the_driver_are_known_to_spoil(bed):
    bed.cable("lan1", "wan1")
    gateway = gateway_on(bed, "net_af_packet", ",qpairs=2")
    findings = loopback(gateway)
    ways = ("plain to cipher: ", "cipher to plain: ")
    assert faults_in(findings) == [
        ("warning", way + "the longest frame with two VLAN tags is lost") for way in ways
    ]
    for way in ways:
        assert ("ok", way + "every frame size from 64 to 1518 bytes arrives") in findings
        assert ("ok", way + "254 flows arrive on 2 of 2 queues") in findings
    assert sum("Gbps received" in finding for _, finding in findings) == 4

    for link in ("lan1", "wan1"):
        run("ip", "link", "set", link, "mtu", 1508)
    assert (
        "warning",
        ways[0] + "the longest frame with two VLAN tags arrives changed",
    ) in loopback(gateway, "plain", "cipher")


def test_it_finds_the_size_at_which_frames_stop(bed):
    bed.switch("between")
    for link in ("lan1", "wan1"):
        bed.plug(link, "between")
    run("ip", "link", "set", "to-wan1", "mtu", 1400)
    findings = loopback(gateway_on(bed, "net_af_packet"))
    # Some versions of Linux allow four bytes more, for a tag.
    assert any(
        ("error", f"plain to cipher: a frame of {n} bytes is lost") in findings
        for n in (1419, 1423)
    )


def test_ports_that_are_not_cabled_together_get_only_a_few_frames(bed):
    bed.cable("lan1", "host")
    bed.cable("wan1", "peer")
    gateway = gateway_on(bed, "net_af_packet")
    assert faults_in(loopback(gateway, "plain")) == [
        ("error", "plain to plain: a short frame is lost")
    ]
    (seen,) = json.loads(run("ip", "-s", "-j", "link", "show", "host").stdout)
    assert 0 < seen["stats64"]["rx"]["packets"] < 10

    doctor = (BIN / "warpseal", "doctor", "--config", gateway.config, "--loopback")
    assert "there is no port wan" in run(*doctor, "wan", check=False).stderr
    gateway.start()
    assert "warpseald is running" in run(*doctor, check=False).stderr
    gateway.socket.chmod(0)
    without_rights = ("setpriv", "--bounding-set", "-dac_override")
    assert "warpseald may be running" in run(*without_rights, *doctor, check=False).stderr


def test_one_looped_port(bed):
    gateway = Gateway(bed, 1, [Tunnel()], 'engine = "cpu";', ["net_ring0", "net_null0"])
    findings = loopback(gateway, "plain")
    assert ("ok", "plain to plain: the longest frame with two VLAN tags arrives") in findings
    assert faults_in(findings) == [("warning", "plain to plain: 254 flows arrive on 1 of 2 queues")]
