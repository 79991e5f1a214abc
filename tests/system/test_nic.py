"""The daemon on PCI NICs, as an operator runs it: DPDK's e1000 driver on QEMU's 82574L, with
vfio-pci, an IOMMU and hugepages."""

import re
import socket
from pathlib import Path

import linux_guest
import pytest
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

pytestmark = pytest.mark.skipif(not linux_guest.find_kernel(), reason="no kernel is unpacked")

NICS = {"lan1": "0000:00:05.0", "wan2": "0000:00:06.0"}  # by the tap at the cable's other end
MTU = 3000


def ports_of(site):
    addresses = {"plain": f"10.{site}.0.1/16", "cipher": f"192.0.2.{site}/24"}
    return {port: f'addresses = "{own}"; mtu = {MTU};' for port, own in addresses.items()}


def check_a_pulled_cable(bed):
    def await_log(text, after):
        wait_for(lambda: text in (bed.folder / "console").read_text()[after:])

    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(bed.folder / "monitor"))
        for setting, state in (("off", "down"), ("on", "up")):
            before = len((bed.folder / "console").read_text())
            monitor.sendall(f"set_link wan2 {setting}\n".encode())
            await_log(f"cipher port: link {state}", before)


def test_tcp_and_long_datagrams_cross(bed):
    tunnel = Tunnel()
    ports = ports_of(1)
    ports["cipher"] += "descriptors = 4096;"
    guest = Gateway(bed, 1, [tunnel], 'engine = "cpu";', list(NICS.values()), **ports)
    bed.gateways.remove(guest)
    tree = bed.folder / "guest"
    for program in ("warpseald", "warpseal"):
        linux_guest.add_with_libraries(tree, BIN / program)
    driver = next(Path("/usr/lib").glob("*/dpdk/pmds-*/librte_net_e1000.so.*.*"))
    linux_guest.add_with_libraries(tree, driver, driver.parent)
    (tree / "warpseal.conf").write_text(guest.config.read_text())

    devices = ["-machine", "q35", "-cpu", "max", "-device", "intel-iommu,intremap=on"]
    devices += ["-monitor", f"unix:{bed.folder}/monitor,server,nowait"]
    for tap, address in NICS.items():
        devices += ["-netdev", linux_guest.tap_for(tap)]
        devices += ["-device", f"e1000e,netdev={tap},addr={address[-4:]},romfile="]
    script = [
        "mkdir -p /sys /var/run /tmp; mount -t sysfs sys /sys; ip link set lo up",
        "echo 256 > /proc/sys/vm/nr_hugepages",
        "echo 8086 10d3 > /sys/bus/pci/drivers/vfio-pci/new_id",
        "warpseal doctor --config /warpseal.conf || true",
        "warpseald --config /warpseal.conf &",
        "until warpseal status --config /warpseal.conf; do kill -0 $!; sleep 1; done 2>/dev/null",
        "echo all-up",
    ]
    linux_guest.boot(bed, script, ["vfio-pci", "vfio_iommu_type1"], devices, 1024)
    rings = re.findall(r"(\w+) port: .* (\d+) descriptors", (bed.folder / "console").read_text())
    assert rings == [("plain", "2048"), ("cipher", "4096")]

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
    assert not re.search("DMAR|error", (bed.folder / "console").read_text())
