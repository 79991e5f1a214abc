"""Two gateways behind one pair of addresses, set up as config/examples/failover has it."""

import shutil

import pytest
from streams import MARK, Stream, Wire
from strongswan import Charon, Site, needs_strongswan, psk_file, swanctl_conf, usual_child
from testbed import ROOT, Gateway, run, wait_for

EXAMPLES = ROOT / "config/examples/failover"
pytestmark = [
    needs_strongswan,
    pytest.mark.skipif(not shutil.which("keepalived"), reason="it takes keepalived"),
]


class Member:
    def __init__(self, bed, number):
        self.gateway = Gateway(bed, number, [])
        text = (EXAMPLES / "warpseal.conf").read_text().replace(".11/", f".{number}/")
        self.gateway.adopt(text.replace("a.example", "1.example").replace("b.example", "2.example"))
        psk_file(bed, name="example.psk")
        inside = self.gateway.inside = bed.namespace()
        run(*inside, "ip", "link", "set", "lo", "up")
        for switch in ("lan", "wan"):
            bed.plug(f"{switch}{number}", switch)
            bed.move(f"{switch}{number}", inside)
            run(*inside, "ip", "link", "set", f"{switch}{number}", "up")
        self.bed, self.keepalived = bed, None
        self.charon = Charon(bed, number, self.gateway)
        self.charon.start()
        self.start()

    def start(self):
        if self.keepalived:  # as BindsTo does
            self.keepalived.terminate()
            self.keepalived.wait(30)
        self.gateway.start()
        conf = self.charon.folder / "keepalived.conf"
        text = (EXAMPLES / conf.name).read_text()
        conf.write_text(text.replace("site-b", f"site-b --uri unix://{self.charon.vici}"))
        pids = ("-p", conf.with_suffix(".pid"), "-r", conf.with_suffix(".vrrp"))
        self.keepalived = self.bed.spawn(
            *self.gateway.inside, "keepalived", "-nlGP", "-f", conf, *pids
        )

    def is_master(self):
        shown = run(*self.gateway.inside, "ip", "address", check=False).stdout
        return " 10.1.0.1/" in shown and " 192.0.2.1/" in shown

    def has_no_shared_address(self):
        shown = run(*self.gateway.inside, "ip", "address").stdout
        return " 10.1.0.1/" not in shown and " 192.0.2.1/" not in shown

    def carried(self):
        return self.gateway.metric("tunnel_packets_total")


def start_pair(bed):
    """Returns the master, the backup, the peer, and each site's host."""
    for switch in ("lan", "wan"):
        bed.switch(switch)
    bed.plug("wan2", "wan")
    bed.plug("host1", "lan")
    peer = Site(bed, 2).start(swanctl_conf(2, [usual_child(2)]))
    hosts = {1: bed.host(1, "host1"), 2: peer.host}
    first = Member(bed, 11)
    wait_for(first.is_master)
    return first, Member(bed, 12), peer, hosts


@pytest.mark.parametrize("sender", [1, 2])
def test_the_backup_takes_over_whichever_side_is_sending(bed, sender):
    first, second, peer, hosts = start_pair(bed)
    wire = Wire(bed, peer.gateway.inside, "wan2")
    stream = Stream(bed, hosts[sender], hosts[3 - sender], f"10.{3 - sender}.0.2", 200)
    stream.await_arrivals()
    assert second.carried() == 0

    first.gateway.process.kill()
    wait_for(second.is_master)
    stream.await_arrivals()
    assert second.carried() > 0

    first.start()
    second.gateway.stop()
    wait_for(first.is_master)
    stream.await_arrivals()
    assert first.carried() > 0
    assert not any(MARK in frame for frame, _ in wire.frames())


@pytest.mark.parametrize("switch", ["lan", "wan"])
def test_the_backup_takes_over_when_one_of_the_masters_cables_is_pulled(bed, switch):
    first, second, _, hosts = start_pair(bed)
    stream = Stream(bed, hosts[1], hosts[2], "10.2.0.2", 200)
    stream.await_arrivals()

    run("ip", "link", "set", f"to-{switch}11", "down")
    wait_for(lambda: second.is_master() and first.has_no_shared_address(), 30)
    stream.await_arrivals()
    assert second.carried() > 0

    run("ip", "link", "set", f"to-{switch}11", "up")
    run("ip", "link", "set", f"to-{switch}12", "down")
    wait_for(lambda: first.is_master() and second.has_no_shared_address(), 30)
    stream.await_arrivals()
