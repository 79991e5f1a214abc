"""The daemon on PCI NICs, as an operator runs it: DPDK's e1000 driver on QEMU's 82574L, with
vfio-pci, an IOMMU and hugepages."""

import re

import linux_guest
import pytest
from testbed import ENGINE, Gateway, Tunnel, run, wait_for

pytestmark = pytest.mark.skipif(not linux_guest.find_kernel(), reason="no kernel is unpacked")

NICS = {"lan1": "0000:00:05.0", "wan2": "0000:00:06.0"}  # by the tap at the cable's other end
MTU = 3000


def ports_of(site):
    addresses = {"plain": f"10.{site}.0.1/16", "cipher": f"192.0.2.{site}/24"}
    return {port: f'addresses = "{own}"; mtu = {MTU};' for port, own in addresses.items()}


def check_a_pulled_cable(bed):
    def await_log(text, after):
        wait_for(lambda: text in (bed.folder / "console").read_text()[after:])

    for state in ("down", "up"):
        before = len((bed.folder / "console").read_text())
        linux_guest.set_link(bed, "wan2", state == "up")
        await_log(f"cipher port: link {state}", before)


def test_tcp_and_long_datagrams_cross(bed):
    tunnel = Tunnel()
    ports = ports_of(1)
    ports["cipher"] += "descriptors = 4096;"
    guest = Gateway(bed, 1, [tunnel], 'engine = "cpu";', list(NICS.values()), **ports)
    bed.gateways.remove(guest)
    tree = bed.folder / "guest"
    linux_guest.add_warpseal(tree, "e1000")
    (tree / "warpseal.conf").write_text(guest.config.read_text())

    devices = [*linux_guest.WITH_IOMMU]
    for tap, address in NICS.items():
        devices += ["-netdev", linux_guest.tap_for(tap)]
        devices += ["-device", f"e1000e,netdev={tap},addr={address[-4:]},romfile="]
    script = [
        *linux_guest.PREPARE_DPDK,
        "echo 8086 10d3 > /sys/bus/pci/drivers/vfio-pci/new_id",
        "warpseal doctor --config /warpseal.conf || true",
        *linux_guest.START_DAEMON,
        "wget -qO- 127.0.0.1:9731/metrics | grep 'xstats.*rx_missed_errors'",
        "echo all-up",
    ]
    linux_guest.boot(bed, script, linux_guest.VFIO, devices, 1024)
    rings = re.findall(r"(\w+) port: .* (\d+) descriptors", (bed.folder / "console").read_text())
    assert rings == [("plain", "2048"), ("cipher", "4096")]
    counter = f'port_xstats{{port="cipher",device="{NICS["wan2"]}",name="rx_missed_errors"}} 0'
    assert counter in (bed.folder / "console").read_text()

    hosts = [bed.host(1, "lan1"), bed.host(2)]
    bed.bring_up("wan2")
    for link in ("wan2", "lan2"):
        run("ip", "link", "set", link, "mtu", MTU)
    Gateway(bed, 2, [tunnel], ENGINE, **ports_of(2)).start()
    bed.copy_over_tcp(*hosts, "10.2.0.2", 1 << 20)
    check_a_pulled_cable(bed)
    bed.copy_over_tcp(*reversed(hosts), "10.1.0.2", 1 << 20)
    for host, link in zip(hosts, ("lan1", "host2"), strict=True):
        run(*host, "ip", "link", "set", link, "mtu", MTU - 100)
    for sender, address in zip(hosts, ("10.2.0.2", "10.1.0.2"), strict=True):
        run(*sender, "ping", "-c", 1, "-w", 20, "-s", 5000, address)
    assert not re.search(r"DMAR|\berror", (bed.folder / "console").read_text())
