"""keepalived and BIRD on a gateway's host port, against their like on a Linux host."""

import os
import shutil

import pytest
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

pytestmark = pytest.mark.skipif(
    not (
        shutil.which("keepalived") and shutil.which("bird") and os.access("/dev/net/tun", os.W_OK)
    ),
    reason="it takes keepalived, BIRD and /dev/net/tun",
)


@pytest.fixture
def scene(bed):
    bed.cable("wan1", "wan2")
    host = bed.host(1)
    plain = 'addresses = ["10.1.0.1/16"]; host_interface = "ws-plain";'
    return host, Gateway(bed, 1, [Tunnel()], ENGINE, plain=plain).start()


def test_keepalived_moves_an_address_to_the_gateway_and_away(bed, scene):
    host, gateway = scene

    def start(inside, link, priority):
        conf = bed.folder / f"{link}.conf"
        conf.write_text(f"""vrrp_instance lan {{
            interface {link}\n version 3\n virtual_router_id 7
            priority {priority}\n advert_int 0.2
            virtual_ipaddress {{\n 10.1.0.100/16 \n}}\n}}""")
        pids = ("-p", conf.with_suffix(".pid"), "-r", conf.with_suffix(".vrrp"))
        return bed.spawn(*inside, "keepalived", "-nlGP", "-f", conf, *pids)

    def host_has_it():
        return "10.1.0.100" in run(*host, "ip", "address").stdout

    backup = start(host, "host1", 100)
    wait_for(host_has_it)
    master = start([], "ws-plain", 200)
    wait_for(lambda: not host_has_it() and "added 10.1.0.100/16" in gateway.log.read_text())
    run(*host, "ping", "-c1", "-w5", "10.1.0.100")
    master.terminate()
    wait_for(lambda: host_has_it() and "removed 10.1.0.100/16" in gateway.log.read_text())
    backup.terminate()
    for process in (master, backup):
        process.wait(30)
    gateway.stop()
    assert "10.1.0" not in run("ip", "rule").stdout


def test_bird_has_bgp_with_bfd_and_other_services_stay_hidden(bed, scene):
    host, gateway = scene
    for own, inside in ((1, []), (2, host)):
        conf = bed.folder / f"bird-{own}.conf"
        conf.write_text(f"""router id 10.1.0.{own}; protocol device {{}}; protocol bfd {{}};
            protocol bgp {{ local 10.1.0.{own} as 6500{own};
              neighbor 10.1.0.{3 - own} as 6500{3 - own}; bfd on; ttl security on;
              connect delay time 1; ipv4 {{ import all; export none; }}; }}""")
        bed.spawn(*inside, "bird", "-f", "-c", conf, "-s", bed.folder / f"bird-{own}")

    def shown(*what):
        return run("birdc", "-s", bed.folder / "bird-1", "show", *what, check=False).stdout

    wait_for(lambda: "Established" in shown("protocols") and " Up " in shown("bfd", "sessions"))
    assert "DUP" not in run("ping", "-c2", "-i0.1", "-w5", "10.1.0.2").stdout
    run("ip", "rule", "delete", "priority", 200)
    wait_for(lambda: "from 10.1.0.1 lookup" in run("ip", "rule").stdout)
    bed.spawn("nc", "-dl", 2222)
    wait_for(lambda: run("ss", "-Hltn", "sport = :2222").stdout)
    assert run(*host, "nc", "-zw1", "10.1.0.1", 2222, check=False).returncode == 1
    assert "2222" not in run("ss", "-Htn", "state", "syn-recv").stdout
    gateway.stop()
