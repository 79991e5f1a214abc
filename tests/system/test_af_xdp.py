"""Ports on Linux interfaces by AF_XDP."""

import json
import signal

import pytest
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for


def by_xdp(site):
    return [f"net_af_xdp0,iface=lan{site}", f"net_af_xdp1,iface=wan{site}"]


@pytest.fixture
def hosts(bed):
    with open("/proc/self/uid_map") as users, open("/proc/net/protocols") as protocols:
        if users.read().split()[2] == "1" or "XDP" not in protocols.read():
            pytest.skip("it takes real root, and a kernel with AF_XDP")
    bed.cable("wan1", "wan2")
    return [bed.host(n, ipv6=True, offloads=True) for n in (1, 2)]


def test_init_chooses_it_and_tcp_crosses_also_after_a_crash(bed, hosts):
    bed.switch("bridge")
    gateways = []
    flags = ("--plain-device", "lan1", "--cipher-device", "wan1")
    run(BIN / "warpseal", "init", "--static", bed.folder, *flags)
    for number, site in ((1, "site-a"), (2, "site-b")):
        gateways.append(Gateway(bed, number, [], ENGINE))
        text = (bed.folder / site / "warpseal.conf").read_text()
        assert all(device in text for device in by_xdp(1))
        gateways[-1].adopt(text.replace("an1", "an0"))
        gateways[-1].start()
    bed.copy_over_tcp(*hosts, "10.2.0.2")
    gateways[0].process.kill()
    gateways[0].process.wait()
    gateways[0].start()
    bed.copy_over_tcp(*reversed(hosts), "10.1.0.2")
    assert "libxdp" not in gateways[0].log.read_text()
    gateways[1].stop()
    assert "xdp" not in run("ip", "link", "show", "lan2").stdout

    flags = ("--plain-device", "bridge", "--cipher-device", "3b:00.1")
    run(BIN / "warpseal", "init", bed.folder / "other", *flags)
    text = (bed.folder / "other/site-a/warpseal.conf").read_text()
    assert '"net_af_packet0,iface=bridge"' in text
    assert '"3b:00.1"' in text


def test_it_works_beside_af_packet_with_ipv6_and_its_largest_mtu(bed, hosts):
    def port(*addresses):
        return f"addresses = {json.dumps(addresses)}; mtu = 2900;"

    tunnel = Tunnel(ipv6=True)
    for n, host in enumerate(hosts, 1):
        for link in (f"lan{n}", f"wan{n}"):
            run("ip", "link", "set", link, "mtu", 2900)
        run(*host, "ip", "link", "set", f"host{n}", "mtu", 2900)
    for n in (1, 2):
        devices = [f"net_af_xdp0,iface=lan{n}", f"net_af_packet0,iface=wan{n}"]
        plain = port(f"10.{n}.0.1/16", f"2001:db8:{n}::1/64")
        gateway = Gateway(bed, n, [tunnel], ENGINE, devices, plain, port(f"192.0.2.{n}/24")).start()
    assert "allmulti 1" in run("ip", "-d", "link", "show", "lan2").stdout
    bed.copy_over_tcp(*hosts, "2001:db8:2::2")
    run(*hosts[0], "ping", "-c", 1, "-w", 20, "-M", "dont", "-s", 2872, "10.2.0.2")
    assert "MTU 2900" in gateway.status()


def test_overload_and_a_pulled_cable_show(bed, hosts):
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE, by_xdp(1)).start()
    run(*hosts[0], "ping", "-c", 1, "-w", 20, "10.1.0.1")
    before = gateway.metric('port_received_packets_total{port="plain"')
    gateway.process.send_signal(signal.SIGSTOP)
    with bed.socket_in(hosts[0]) as sender:
        for _ in range(5000):
            sender.sendto(b"x", ("10.9.0.1", 9))
    gateway.process.send_signal(signal.SIGCONT)
    counted = ('port_received_packets_total{port="plain"', 'port_missed_packets_total{port="plain"')
    wait_for(lambda: sum(map(gateway.metric, counted)) >= before + 5000, 10)
    assert gateway.metric(counted[1]) > 2000

    run(*hosts[0], "ip", "link", "set", "host1", "down")
    gateway.await_log("plain port: link down: lan1 has no carrier")
    run(*hosts[0], "ip", "link", "set", "host1", "up")
    run(*hosts[0], "ping", "-c", 1, "-w", 20, "10.1.0.1")


def test_without_the_capability_the_error_names_it(bed, hosts):
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE, by_xdp(1))
    limited = ("setpriv", "--bounding-set", "-all,+net_admin,+net_raw,+ipc_lock")
    done = run(*limited, BIN / "warpseald", "--config", gateway.config, check=False)
    assert done.returncode == 1
    assert "CAP_SYS_ADMIN" in done.stderr
