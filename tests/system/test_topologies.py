"""The example files for one port, two uplinks and bonds, against Linux."""

import json
import os
import socket
import subprocess
import time

import linux_guest
import pytest
from scapy.utils import rdpcap
from test_linux_peer import check_nothing_was_refused, check_traffic, xfrm_commands
from testbed import BIN, ENGINE, Gateway, run, wait_for

needs_guest = pytest.mark.skipif(
    not linux_guest.find_kernel() or not os.access("/dev/net/tun", os.R_OK | os.W_OK),
    reason="it takes an unpacked kernel and /dev/net/tun",
)


def on_interfaces(**by_function):
    return {
        address: f"net_af_packet{number},iface={name}"
        for number, (name, address) in enumerate(by_function.items())
    }


def add_tap(bed, name):
    run("ip", "tuntap", "add", name, "mode", "tap")
    bed.bring_up(name)


def as_the_peer(tunnel, link):
    return [
        f"/bin/ip link set lo up; /bin/ip link set {link} up",
        f"/bin/ip address add 192.0.2.2/24 dev {link}",
        "/bin/ip route add 10.1.0.0/16 via 192.0.2.1",
        *xfrm_commands(tunnel, 0),
        "nc -ll -p 7 -e cat &",
    ]


@needs_guest
def test_one_port_serves_both_sides_by_vlan(bed):
    add_tap(bed, "trunk")
    gateway = Gateway(bed, 1, [], ENGINE)
    (tunnel,) = gateway.adopt_example("one-armed.conf", on_interfaces(trunk="0000:3b:00.0"))
    gateway.start()
    command = [BIN / "warpseal", "trace", "--socket", gateway.socket, "--json", "--port", "trunk"]
    trace = bed.spawn(*command, "-n", 1, "vlan 10 and icmp", stdout=subprocess.PIPE)
    host = "/bin/ip netns exec host"
    script = [
        "mkdir -p /run /sys; /bin/ip link set eth0 up; /bin/ip netns add host",
        "/bin/ip link add link eth0 name outside type vlan id 20",
        "/bin/ip link add link eth0 name inside netns host type vlan id 10",
        *as_the_peer(tunnel, "outside"),
        f"{host} /bin/ip link set inside up",
        f"{host} /bin/ip address add 10.1.0.2/24 dev inside",
        f"{host} /bin/ip route add default via 10.1.0.1",
        f"{host} ping -c 1 -w 20 10.2.0.1",
        "ping -c 1 -w 20 -s 4000 -I 10.2.0.1 10.1.0.2",
        "head -c 100000 /dev/urandom >/sent",
        f"{host} nc 10.2.0.1 7 </sent | cmp - /sent",
        # As the host, but on the cipher side's VLAN.
        "/bin/ip address add 10.1.0.9 dev lo; /bin/ip route add 10.2.0.9 via 192.0.2.1",
        "ping -c 1 -W 1 -I 10.1.0.9 10.2.0.9 || echo all-up",
    ]
    linux_guest.run_script(bed, "trunk", script)
    check_nothing_was_refused(gateway)
    assert gateway.metric('drops_total{reason="no_tunnel",direction="decrypt"') == 1
    packet = json.loads(trace.communicate(timeout=20)[0])
    assert (packet["received"]["vlan"], packet["sent"]["vlan"]) == ([10], [20])
    assert (packet["tunnel"], packet["sent"]["spi"]) == ("site-b", 0x1001)


def test_each_tunnel_leaves_by_the_uplink_that_has_its_address(bed):
    host, far_host = (bed.host(n) for n in (1, 2))
    run(*far_host, "ip", "address", "add", "10.3.0.2/32", "dev", "host2")
    internet = bed.namespace()
    for link, own in (("isp1", "192.0.2.254"), ("isp2", "198.51.100.1"), ("wan2", "203.0.113.1")):
        bed.cable(link, f"to-{link}")
        bed.move(f"to-{link}", internet)
        run(*internet, "ip", "link", "set", f"to-{link}", "up")
        run(*internet, "ip", "address", "add", f"{own}/24", "dev", f"to-{link}")
    # Each provider drops the other's addresses.
    run(*internet, "sysctl", "net.ipv4.ip_forward=1", "net.ipv4.conf.all.rp_filter=1")

    near = Gateway(bed, 1, [], ENGINE)
    devices = on_interfaces(lan1="0000:3b:00.0", isp1="0000:3b:00.1", isp2="0000:3b:00.2")
    tunnels = near.adopt_example("two-uplinks.conf", devices)
    tunnels[0].ends = {1: "192.0.2.1", 2: "203.0.113.2"}
    tunnels[1].ends = {1: "198.51.100.7", 2: "203.0.113.3"}
    routes = """routes = ( { to = "0.0.0.0/0"; via = "203.0.113.1"; },
                           { to = "10.3.0.0/24"; via = "10.2.0.2"; } );"""
    far = Gateway(
        bed, 2, tunnels, ENGINE + routes, cipher='addresses = ["203.0.113.2/24", "203.0.113.3/24"];'
    )
    before, _, after = far.config.read_text().rpartition('["10.2.0.0/16"]')
    far.config.write_text(before + '["10.3.0.0/24"]' + after.replace("10.1.1.0", "10.1.0.0"))
    near.start()
    far.start()
    for address in ("10.2.0.2", "10.3.0.2"):
        bed.copy_over_tcp(host, far_host, address, 1 << 20)

    file = bed.folder / "both.pcapng"
    command = [BIN / "warpseal", "capture", "--socket", near.socket, "-w", file, "-n", 4, "esp"]
    capture = bed.spawn(*command, stderr=subprocess.PIPE)
    assert capture.stderr.readline() == b"capturing\n"
    run(*host, "ping", "-c", 1, "-w", 20, "10.2.0.2")
    run(*host, "ping", "-c", 1, "-w", 20, "10.3.0.2")
    assert capture.wait(20) == 0
    sources = [frame["IP"].src for frame in rdpcap(str(file))]
    assert sources == ["192.0.2.1", "203.0.113.2", "198.51.100.7", "203.0.113.3"]
    assert b"isp2" in file.read_bytes()

    run(*internet, "ip", "link", "set", "to-isp1", "down")
    near.await_log("isp1 port: link down")
    bed.copy_over_tcp(host, far_host, "10.3.0.2", 1 << 20)


def linux_bond(mode):
    return [
        f"/bin/ip link add bond type bond mode {mode} miimon 50"
        + " lacp_rate fast" * ("ad" in mode),
        "for member in eth0 eth1; do /bin/ip link set $member master bond; done",
    ]


def virtio_nic(name):
    """Linux runs LACP only on a link that has a speed."""
    return [
        "-device",
        f"virtio-net-pci,id={name}-nic,netdev={name},romfile=,speed=1000,duplex=full",
    ]


@needs_guest
def test_bonds_carry_on_when_any_member_is_pulled(bed):
    bed.switch("lan")
    for link in ("lan-a", "lan-b", "host1"):
        bed.plug(link, "lan")
    host = bed.host(1, "host1")
    nics = []
    for tap in ("wan-a", "wan-b"):
        add_tap(bed, tap)
        nics += ["-netdev", linux_guest.tap_for(tap), *virtio_nic(tap)]
    members = {
        "lan-a": "0000:3b:00.0",
        "lan-b": "0000:5e:00.0",
        "wan-a": "0000:3b:00.1",
        "wan-b": "0000:5e:00.1",
    }
    gateway = Gateway(bed, 1, [], ENGINE)
    (tunnel,) = gateway.adopt_example("bonded.conf", on_interfaces(**members))
    gateway.start()
    assert gateway.metric('port_link_up{port="cipher"') == 0
    script = [
        *linux_bond("802.3ad"),
        *as_the_peer(tunnel, "bond"),
        "until grep -q 'Number of ports: 2' /proc/net/bonding/bond; do sleep 0.1; done",
        "echo all-up",
    ]
    linux_guest.boot(bed, script, [*linux_guest.MODULES, "bonding"], nics)

    def await_members(**counts):
        for port, count in counts.items():
            name = f'bond_member_active{{port="{port}"'
            wait_for(lambda name=name, count=count: gateway.metric(name) == count)

    def set_cable(link, is_up):
        if link.startswith("wan"):
            linux_guest.set_link(bed, f"{link}-nic", is_up)
        end = link if link.startswith("wan") else f"to-{link}"
        run("ip", "link", "set", end, "up" if is_up else "down")

    await_members(plain=1, cipher=2)
    bed.spawn(*host, "ping", "-q", "-c", 5000, "-i", 0.02, "10.2.0.1", stdout=subprocess.DEVNULL)
    for number, link in enumerate(members):
        set_cable(link, False)
        wait_for(lambda n=number: f"net_af_packet{n} DOWN" in gateway.status())
        await_members(plain=1, cipher=1 if link.startswith("wan") else 2)
        check_traffic(host, "10.2.0.1", [1400], "do")
        assert gateway.metric("port_link_up") == 2
        set_cable(link, True)
        wait_for(lambda: gateway.metric("bond_member_link_up") == 4)
        await_members(plain=1, cipher=2)
    check_nothing_was_refused(gateway)

    for link in ("lan-a", "lan-b"):
        set_cable(link, False)
    gateway.await_log("plain port: link down: no member has a link")
    set_cable("lan-b", True)
    await_members(plain=1)
    check_traffic(host, "10.2.0.1", [1400], "do")
    gateway.stop()


def test_a_backup_that_takes_over_announces_the_addresses(bed):
    for link in ("one", "two"):
        bed.cable(link, f"to-{link}")
    gateway = Gateway(bed, 1, [], ENGINE)
    members = json.dumps(["net_af_packet0,iface=one", "net_af_packet1,iface=two"])
    gateway.adopt_example(
        "one-armed.conf",
        {'device = "0000:3b:00.0";': f'bond = "active-backup"; members = {members};'},
    )
    gateway.start()
    gateway.await_log("member net_af_packet0 is active")
    (own,) = json.loads(run("ip", "-j", "link", "show", "one").stdout)
    wait_for(lambda: gateway.metric("port_sent") == 6)  # three times for each address
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:  # more than a ring holds
        for _ in range(40):
            for _ in range(25):
                switch.sendto(b"\xff" * 6 + bytes(54), ("to-two", 0))
            time.sleep(0.005)
    assert gateway.metric("port_missed") == 0
    listener = bed.spawn(
        "tcpdump",
        "-enlc",
        2,
        "-i",
        "to-two",
        "arp",
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    while "listening" not in listener.stderr.readline():
        assert listener.poll() is None
    run("ip", "link", "set", "to-one", "down")
    heard = listener.communicate(timeout=20)[0]
    assert heard.count(own["address"]) == 2
    assert "tell 10.1.0.1" in heard
    assert "tell 192.0.2.1" in heard
    assert gateway.metric("port_received") == 0
