"""strongSwan 6, from later Debian releases: the IKE tests on each, and ML-KEM and per-CPU SAs
against Linux in QEMU with two CPUs. It downloads."""

import contextlib
import os
import shutil
import sys
import time

import linux_guest
import pytest
from slow_debian import make_root, run_in
from slow_install import HALF_AN_HOUR
from streams import Stream
from strongswan import (
    IkeTunnel,
    Release,
    Site,
    add_to_guest,
    psk_file,
    reaches,
    swanctl_conf,
    usual_child,
)
from testbed import ROOT, run, wait_for

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("debootstrap"), reason="it takes root and debootstrap"
)
HYBRID = "CURVE_25519+ML_KEM_768"
TESTS = ["test_ike.py", "test_ike_group.py", "test_ike_peers.py", "test_ike_rekeying.py"]


@contextlib.contextmanager
def release_with_plugin(folder, name, script=""):
    packages = "source tools/lib/setup.sh; install_packages libcharon-extra-plugins iproute2"
    make_root(folder / name, name)
    run_in(folder / name, f"deploy/strongswan/build.sh; {packages}; {script}")
    yield Release(folder / name)
    shutil.rmtree(folder / name)


@pytest.fixture(scope="module")
def trixie(tmp_path_factory):
    with release_with_plugin(tmp_path_factory.mktemp("root"), "trixie") as release:
        yield release


@pytest.fixture(scope="module")
def forky(tmp_path_factory):
    kernel = "install_packages linux-image-cloud-amd64"
    with release_with_plugin(tmp_path_factory.mktemp("root"), "forky", kernel) as release:
        yield release


@pytest.mark.parametrize("name", ["trixie", "forky"])
def test_the_ike_tests(request, name):
    environment = {**os.environ, "WARPSEAL_STRONGSWAN_ROOT": request.getfixturevalue(name).root}
    command = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not demo")
    run(*command, *TESTS, cwd=ROOT / "tests/system", env=environment, timeout=HALF_AN_HOUR)


def test_a_busy_child_does_not_look_idle(forky, bed):
    bed.cable("wan1", "wan2")
    near, far = (Site(bed, n, release=forky) for n in (1, 2))
    near.start(swanctl_conf(1, [usual_child(1, settings="inactivity = 4s")]))
    far.start(swanctl_conf(2, [usual_child(2)]))
    near.charon.initiate()
    stream = Stream(bed, near.host, far.host, "10.2.0.2", 20)
    time.sleep(10)
    stream.check_whole()
    assert not near.charon.logged("of inactivity")
    wait_for(lambda: near.charon.logged("of inactivity"))


def boot_peer(bed, release, settings):
    """Each of its CPUs pings the site's host, which makes Linux ask for that CPU's SA."""
    proposal = "aes256gcm16-x25519-ke1_mlkem768-esn"
    children = [usual_child(2, proposal=proposal, settings=f"start_action = trap;{settings}")]
    conf = swanctl_conf(2, children).replace("x25519\n", "x25519-ke1_mlkem768\n")
    add_to_guest(bed.folder / "guest", conf, release)
    script = [
        "/bin/ip link set lo up",
        "/bin/ip link set eth0 up",
        "/bin/ip address add 192.0.2.2/24 dev eth0",
        "/bin/ip address add 10.2.0.1/16 dev lo",
        "mkdir /sys; mount -t sysfs sys /sys",
        "charon-systemd &",
        "until [ -e /var/run/charon.vici ]; do sleep 0.2; done",
        "swanctl --load-all",
        "nc -ll -p 23 -e /bin/sh &",
        "echo all-up",
    ]
    devices = ["-smp", "2", *linux_guest.nic_on("wan1")]
    linux_guest.boot(bed, script, linux_guest.MODULES, devices, 512, release.root)


@pytest.mark.parametrize(
    ("own", "peers", "udp_encap"),
    [("", "per_cpu_sas = yes", False), ("per_cpu_sas = 4;", "per_cpu_sas = encap", True)],
)
def test_ml_kem_and_per_cpu_sas_with_linux(forky, bed, own, peers, udp_encap):
    run("ip", "tuntap", "add", "wan1", "mode", "tap")
    bed.bring_up("wan1")
    boot_peer(bed, forky, peers)
    tunnel = IkeTunnel(ike=psk_file(bed) + own, settings=f"udp_encap = {udp_encap};")
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    site = Site(bed, 1, [tunnel], f'dpdk = {{ cores = "{cores}"; }};', release=forky).start()
    assert reaches(site.host, "10.2.0.1")

    def on_peer(script):
        return run(*site.host, "nc", "-N", "10.2.0.1", 23, input=script + "\n").stdout

    def ping_from_each_cpu(flags):
        return on_peer(f"for cpus in 1 2; do taskset $cpus ping {flags} -I 10.2.0.1 10.1.0.2; done")

    count = 5 if own else 3  # with the one that belongs to no CPU
    ping_from_each_cpu("-c 3")
    wait_for(lambda: len(site.sas("outbound")) >= count)
    assert ping_from_each_cpu("-c 10 -i 0.05").count(" 0% packet loss") == 2
    hosts = " ".join(f"10.2.1.{n}" for n in range(1, 101))
    run(*site.host, "sh", "-ec", f"for to in {hosts}; do ping -c1 -W20 $to; done")
    sending, receiving = site.sas("outbound"), site.sas("inbound")
    assert len({sa["resource"] for sa in sending}) == len(sending)
    assert all(sa["packets"] > 0 for sa in sending), sending
    assert sum(sa["packets"] >= 10 for sa in receiving) >= 2, receiving
    assert own or all(sa["packets"] > 0 for sa in receiving), receiving
    assert all((sa["udp"] is not None) == udp_encap for sa in sending)
    assert site.tunnel()["ike"]["key_exchange"] == HYBRID
    assert f"{HYBRID} (post-quantum)" in site.gateway.status()
    assert site.gateway.metric("tunnel_post_quantum") == 1

    pings = ("ping", "-q", "-c", 1500, "-i", 0.02, "-W", 20, "10.2.0.1")
    log = bed.folder / "pings"
    with log.open("w") as output:
        pinging = bed.spawn(*site.host, *pings, stdout=output)
    rekeys = (
        lambda: site.charon.swanctl("--rekey", "--child", "tunnel-0"),
        lambda: on_peer("swanctl --rekey --child tunnel-0"),
    )
    for rekey in rekeys:
        old = set(site.sending_with())
        rekey()
        wait_for(lambda old=old: not old & set(site.sending_with()))
        wait_for(lambda: len(site.sas("inbound")) == len(sending))
        assert {sa["resource"] for sa in site.sas("outbound")} == {sa["resource"] for sa in sending}
    site.charon.swanctl("--rekey", "--ike", "tunnel-0")
    wait_for(lambda: site.charon.logged("rekeyed between"))
    assert pinging.wait(120) == 0
    assert " 0% packet loss" in log.read_text()
    listed = on_peer("swanctl --list-sas")
    assert listed.count("CURVE_25519/KE1_ML_KEM_768") >= 1 + len(sending), listed
    for reason in ("auth_failed", "replay", "selector_mismatch", "unknown_spi"):
        assert site.gateway.metric(f'drops_total{{reason="{reason}"') == 0
