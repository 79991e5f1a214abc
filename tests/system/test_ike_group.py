"""Tunnels with an `ike` group: no swanctl.conf, and one status."""

import datetime
import signal
import time

import pytest
from streams import Stream
from strongswan import (
    IkeTunnel,
    Pki,
    Site,
    child,
    libipsec_peer,
    needs_strongswan,
    psk_file,
    reaches,
    swanctl_conf,
    usual_child,
)
from testbed import run, wait_for

pytestmark = needs_strongswan


def two_sites(bed, near, far, **options):
    bed.cable("wan1", "wan2")
    return Site(bed, 1, near, **options), Site(bed, 2, far)


def await_up(site, name="tunnel-0"):
    wait_for(lambda: site.tunnel(name)["up"])


def await_failure(site, reason, detail=""):
    """In the status, the metrics and the log."""

    def has_it():
        failure = site.tunnel()["ike"]["failure"]
        return failure and failure["reason"] == reason and detail in failure["cause"] and failure

    failure = wait_for(has_it)
    assert failure["remedy"] in site.gateway.status()
    assert site.gateway.metric("tunnel_ike_failure") == 1
    assert site.gateway.metric(f'tunnel_ike_failure{{tunnel="tunnel-0",reason="{reason}"}}') == 1
    site.gateway.await_log(failure["remedy"])


def change(site, *tunnels):
    site.gateway.configure(tunnels)
    site.gateway.reload()


@pytest.mark.parametrize("esn", ["esn", "noesn"])
def test_it_starts_by_itself_with_a_peer_that_takes_esn_or_does_not(bed, esn):
    near, far = two_sites(bed, [IkeTunnel(ike=psk_file(bed))], None)
    near.start()
    await_failure(near, "peer_unreachable")
    far.start(
        swanctl_conf(2, [usual_child(2, proposal=f"aes128-sha256-{esn}")], ("192.0.2.2", "%any"))
    )
    await_up(near)
    assert " 0% packet loss" in run(*near.host, "ping", "-c3", "-i0.2", "-W10", "10.2.0.2").stdout
    assert [(sa["suite"], sa["esn"]) for sa in near.sas("outbound")] == [
        ("aes128-sha256", esn == "esn")
    ]
    assert near.gateway.metric("tunnel_ike_failure") == 0
    assert near.tunnel()["ike"]["key_exchange"] == "CURVE_25519"
    assert near.gateway.metric("tunnel_post_quantum") == 0


def test_a_reload_touches_only_the_tunnel_that_changed_and_rekeys_lose_nothing(bed):
    def tunnels(own, key):
        ids = f'local_id = "other-{own}"; remote_id = "other-{3 - own}";'
        other = IkeTunnel("other", ike=psk_file(bed, key, f"other-{own}") + ids)
        other.subnets = {n: f"10.1{n}.0.0/16" for n in (1, 2)}
        return [IkeTunnel(ike=psk_file(bed) + "rekey_seconds = 10; ike_rekey_seconds = 12;"), other]

    sites = near, far = two_sites(bed, *(tunnels(n, "the first key of two") for n in (1, 2)))
    for site in sites:
        site.start()
    for name in ("tunnel-0", "other"):
        for site in sites:
            await_up(site, name)
    stream = Stream(bed, near.host, far.host, "10.2.0.2", 200)
    first = near.sending_with()

    change(near, *tunnels(1, "the second key of two"))
    wait_for(lambda: (near.tunnel("other")["ike"]["failure"] or {}).get("reason") == "auth_failed")
    change(far, *tunnels(2, "the second key of two"))
    await_up(near, "other")
    change(near, tunnels(1, "")[0])
    wait_for(lambda: not far.tunnel("other")["up"])
    assert near.charon.logged("loaded warpseald's tunnel 'tunnel-0'") == 1

    wait_for(
        lambda: not set(first) & set(near.sending_with()) and near.charon.logged("rekeyed between")
    )
    stream.check_whole()


def test_each_failure_has_its_reason_at_both_ends(bed):
    key = psk_file(bed)
    near, far = two_sites(bed, [IkeTunnel(ike=key)], [IkeTunnel(ike=key + "initiate = false;")])
    near.gateway.start()
    far.start()
    await_failure(near, "strongswan_stopped")
    near.charon.start()
    await_up(near)

    elsewhere = IkeTunnel(ike=key)
    elsewhere.subnets = {1: "10.1.0.0/16", 2: "10.9.0.0/16"}
    for tunnel, reason, detail in [
        (
            IkeTunnel(ike=psk_file(bed, "another key of some length", "wrong")),
            "auth_failed",
            "refused",
        ),
        (IkeTunnel(ike=key + 'proposals = "aes192-sha512-ecp521";'), "no_proposal", "for IKE"),
        (elsewhere, "selectors_differ", ""),
        (IkeTunnel(ike=key + 'esp_proposals = "aes192gcm16";'), "no_proposal", "for ESP"),
    ]:
        change(near, tunnel)
        for site in (near, far):
            await_failure(site, reason, detail)
    change(near, IkeTunnel(ike=key + 'proposals = "aes128-sha256-nonsense";'))
    await_failure(near, "bad_settings", "aes128-sha256-nonsense")
    change(near, IkeTunnel(ike=key + "initiate = false;"))
    wait_for(lambda: near.tunnel()["ike"]["failure"] is None)
    change(
        near,
        IkeTunnel(ike=key + 'esp_proposals = "aes128gcm16";', settings='suite = "aes256gcm16";'),
    )
    await_failure(near, "sa_refused", "allows only aes256gcm16")
    change(near, IkeTunnel(ike=key))
    await_up(near)
    near.charon.kill()
    await_failure(near, "strongswan_stopped")


def test_certificates_and_what_can_be_wrong_with_them(bed):
    pki, stranger = Pki(bed.folder), Pki(bed.folder, "stranger")
    own = {n: pki.issue(f"site-{n}.example", intermediate=n == 1) for n in (1, 2)}
    expired = pki.issue("old", datetime.timedelta(days=-1), "site-1.example")
    foreign = stranger.issue("foreign", name="site-1.example").replace("stranger.pem", "ca.pem")
    # The stranger's CA is trusted at the far end too, but for another tunnel.
    tenant = IkeTunnel("tenant", remote="any", ike=stranger.issue("t") + 'remote_id = "nobody";')
    tenant.subnets = {n: f"10.1{n}.0.0/16" for n in (1, 2)}
    waiting = IkeTunnel(ike=own[2] + "initiate = false;")
    near, far = two_sites(bed, [IkeTunnel(ike=own[1])], [waiting, tenant])
    far.start()
    near.start()
    assert reaches(near.host, "10.2.0.2")

    change(near, IkeTunnel(ike=expired))
    await_failure(near, "certificate_expired", "own")
    await_failure(far, "certificate_expired", "CN=site-1.example")
    change(near, IkeTunnel(ike=foreign))
    await_failure(far, "certificate_untrusted")
    await_failure(near, "auth_failed")
    change(near, IkeTunnel(ike=own[2]))
    await_failure(near, "bad_settings", "not for the local_id")


def test_a_silent_peer_gives_way_to_its_backup_and_returns(bed):
    """With charon's own timing, that takes minutes. pytest -s shows the seconds."""
    bed.switch("wan")
    for n in (1, 2, 3):
        bed.plug(f"wan{n}", "wan")
    key = psk_file(bed)
    near = Site(
        bed,
        1,
        [IkeTunnel(ike=key), IkeTunnel("backup", remote="192.0.2.3", ike=key + 'remote_id = "b";')],
    )
    near.charon.use_default_timing()
    far = Site(bed, 2, [IkeTunnel(ike=key)]).start()
    backup = libipsec_peer(bed, "192.0.2.3/24", number=3)
    conf = swanctl_conf(2, [usual_child(2)], ("192.0.2.3", "%any"))
    backup.start(conf.replace("site-2.example", "b").replace("site-1.example", "192.0.2.1"))
    near.start()
    for name in ("tunnel-0", "backup"):
        await_up(near, name)
    assert reaches(near.host, "10.2.0.2")

    run("ip", "link", "set", "to-wan2", "nomaster")
    start = time.monotonic()
    assert reaches(near.host, "10.2.0.1")  # which only the backup has
    print(f"The backup answered after {time.monotonic() - start:.1f} s.")
    await_failure(near, "peer_unreachable")
    run("ip", "link", "set", "to-wan2", "master", "wan")
    await_up(near)
    assert reaches(near.host, "10.2.0.2")
    assert far.tunnel()["up"]


def test_a_peer_whose_esp_arrives_is_not_given_up(bed):
    near, far = two_sites(bed, *([IkeTunnel(ike=psk_file(bed))],) * 2)
    near.charon.use_default_timing()
    near.start()
    far.start()
    await_up(near)
    stream = Stream(bed, far.host, near.host, "10.1.0.2", 100)
    stream.await_arrivals()
    far.charon.process.send_signal(signal.SIGSTOP)
    near.charon.swanctl("--rekey", "--child", "tunnel-0")
    time.sleep(7)
    assert (near.tunnel()["up"], near.charon.logged("giving up")) == (True, 0)
    stream.check_whole()


def test_a_host_name_and_a_peer_that_takes_one_pair_of_subnets_in_each_child(bed):
    def tunnel(name):
        return IkeTunnel(remote=name, ike=psk_file(bed), ipv6=True)

    near, far = two_sites(bed, [tunnel("nowhere.invalid")], [IkeTunnel(ipv6=True)])
    (bed.folder / "hosts").write_text("192.0.2.2 peer.example\n")
    near.charon.use_hosts(bed.folder / "hosts")
    pairs = {"v4": "10.{}.0.0/16", "v6": "2001:db8:{}::/48"}
    children = [child(name, net.format(2), net.format(1)) for name, net in pairs.items()]
    far.start(swanctl_conf(2, children, ("192.0.2.2", "%any")))
    near.start()
    await_failure(near, "peer_unreachable", "cannot be resolved")
    change(near, tunnel("peer.example"))
    for address in ("10.2.0.2", "2001:db8:2::2"):
        assert reaches(near.host, address)
    assert (len(near.sas("outbound")), near.tunnel()["remote"]) == (2, "192.0.2.2")


def test_layer_2(bed):
    bed.cable("wan1", "wan2")
    sites = []
    for n in (1, 2):
        devices = (f"net_pcap0,iface=lan{n}", f"net_af_packet1,iface=wan{n}")
        tunnel = IkeTunnel(layer2=True, ike=psk_file(bed))
        sites.append(Site(bed, n, [tunnel], devices=devices, plain="").start())
        run(*sites[-1].host, "ip", "address", "add", f"10.0.0.{n}/24", "dev", f"host{n}")
    assert reaches(sites[0].host, "10.0.0.2")


def test_a_child_of_swanctl_conf_that_misses_its_tunnel_is_refused(bed):
    near, far = two_sites(bed, None, None)
    for own, site in enumerate((near, far), 1):
        site.start(swanctl_conf(own, [usual_child(own)]).replace("10.2.", "10.9."))
    assert near.charon.initiate(check=False).returncode != 0
    await_failure(far, "selectors_differ", "10.9.0.0-10.9.255.255")
    assert far.sas("inbound") == []


def test_swanctl_conf_opens_no_way_into_a_tunnel_with_an_ike_group(bed):
    own = IkeTunnel(
        ike=psk_file(bed, "a key that only this tunnel has", "own") + "initiate = false;"
    )
    near, far = two_sites(bed, [own], None)
    # With the tunnel's name and its peer's address, and a secret that fits the tunnel's identities.
    conf = swanctl_conf(1, [child("tunnel-0", "10.1.0.0/16", "10.2.0.0/16")])
    near.start(conf.replace("site-2.example", "stranger"))
    far.start(swanctl_conf(2, [usual_child(2)]))
    assert far.charon.initiate(check=False).returncode != 0
    assert near.charon.logged("has not used this tunnel's own pre-shared key")

    far.charon.load(swanctl_conf(2, [usual_child(2)]).replace("site-2.example", "stranger"))
    assert far.charon.initiate(check=False).returncode != 0
    await_failure(near, "sa_refused", "swanctl.conf")
    assert near.sas("inbound") == []

    change(near, IkeTunnel(ike=psk_file(bed) + "initiate = false;"))  # the same key in both files
    far.charon.load(swanctl_conf(2, [usual_child(2)]))
    far.charon.initiate()
    assert reaches(far.host, "10.1.0.2")


def test_clients_with_virtual_addresses_are_listed(bed):
    bed.cable("wan1", "wan2")
    site = Site(bed, 1, [IkeTunnel(remote="any")])
    pool = "pools {\n clients {\n addrs = 10.2.7.0/24\n }\n}\n"
    served = [child("tunnel-0", "10.1.0.0/16", "dynamic")]
    site.start(pool + swanctl_conf(1, served, ("192.0.2.1", "%any"), settings="pools = clients"))
    client = libipsec_peer(bed, "192.0.2.2/24")
    asked = [child("tunnel-0", "dynamic", "10.1.0.0/16")]
    client.start(swanctl_conf(2, asked, settings="vips = 0.0.0.0")).initiate()
    assert reaches(client.inside, "10.1.0.2", "-I10.2.7.1")
    client.swanctl("--rekey", "--child", "tunnel-0")
    wait_for(lambda: len(site.sas("inbound")) == 2)
    assert site.tunnel()["ike"]["clients"] == [
        {"id": "site-2.example", "remote": "192.0.2.2", "virtual_addresses": ["10.2.7.1"]}
    ]
    assert site.gateway.status().split("IDENTITY")[1].split()[:4] == [
        "tunnel-0",
        "192.0.2.2",
        "10.2.7.1",
        "site-2.example",
    ]
    assert site.gateway.metric("tunnel_clients") == 1
    client.swanctl("--terminate", "--ike", "peer")
    wait_for(lambda: site.tunnel()["ike"]["clients"] == [])
