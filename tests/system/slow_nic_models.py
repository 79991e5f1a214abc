"""Each of QEMU's NICs that DPDK drives, and bonds of them. QEMU's hubs are the cables."""

import json

import linux_guest
import pytest
from test_linux_peer import check_traffic
from test_topologies import as_the_peer, linux_bond, virtio_nic
from testbed import Gateway, Tunnel, wait_for

pytestmark = pytest.mark.skipif(not linux_guest.find_kernel(), reason="no kernel is unpacked")

VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"
MODELS = {  # with DPDK's driver
    "e1000": "e1000",
    "e1000e": "e1000",
    VIRTIO: "virtio",
    "vmxnet3": "vmxnet3",
}


def hub_port(name, hub):
    return ["-netdev", f"hubport,id={name},hubid={hub}"]


def nic(model, name, slot):
    return ["-device", f"{model},id={name}-nic,netdev={name},addr={slot:02}.0,romfile="]


def bind(*slots):
    return [
        f"echo vfio-pci >/sys/bus/pci/devices/0000:00:{slot:02}.0/driver_override;"
        f"echo 0000:00:{slot:02}.0 >/sys/bus/pci/drivers_probe"
        for slot in slots
    ]


def move_into_guest(bed, gateway, driver):
    bed.gateways.remove(gateway)
    linux_guest.add_warpseal(bed.folder / "guest", driver)
    (bed.folder / "guest/warpseal.conf").write_text(gateway.config.read_text())


@pytest.mark.parametrize("model", MODELS)
def test_doctors_loopback(bed, model):
    gateway = Gateway(bed, 1, [Tunnel()], 'engine = "cpu";', ["0000:00:05.0", "0000:00:06.0"])
    move_into_guest(bed, gateway, MODELS[model])
    devices = [*linux_guest.WITH_IOMMU]
    for slot in (5, 6):
        devices += [*hub_port(f"end{slot}", 0), *nic(model, f"end{slot}", slot)]
    doctor = "warpseal doctor --json --config /warpseal.conf --loopback || true"
    script = [*linux_guest.PREPARE_DPDK, *bind(5, 6), doctor, "echo all-up"]
    linux_guest.boot(bed, script, linux_guest.VFIO, devices, 1024)
    console = (bed.folder / "console").read_text()
    checks = json.loads(next(line for line in console.splitlines() if line.startswith("[{")))
    print(*(f"{c['verdict']} {c['check']} {c['finding']}" for c in checks), sep="\n")
    assert [c for c in checks if c["verdict"] == "error"] == [], console
    passed = [c["check"] for c in checks if c["verdict"] == "ok"]
    assert [passed.count(name) for name in ("sizes", "tags", "multicast", "rate")] == [2, 4, 4, 4]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("lacp", "802.3ad"), ("active-backup", "active-backup")]
)
def test_a_bond_of_nics_against_linuxs(bed, ours, theirs):
    tunnel = Tunnel()
    gateway = Gateway(bed, 1, [tunnel], 'engine = "cpu";', ["0000:00:07.0", "BOND"])
    members = f'members = ["0000:00:05.0", "0000:00:06.0"]; bond = "{ours}";'
    gateway.config.write_text(gateway.config.read_text().replace('device = "BOND";', members))
    move_into_guest(bed, gateway, "virtio")
    devices = [
        *linux_guest.WITH_IOMMU,
        "-netdev",
        linux_guest.tap_for("lan1"),
        *nic(VIRTIO, "lan1", 7),
    ]
    # A bond relies on link interrupts, which QEMU's Intel NICs do not get through to DPDK.
    for n in (0, 1):
        devices += [
            *hub_port(f"ours{n}", n),
            *nic(f"{VIRTIO},speed=1000,duplex=full", f"ours{n}", 5 + n),
        ]
        devices += [*hub_port(f"theirs{n}", n), *virtio_nic(f"theirs{n}")]
    script = [
        *linux_guest.PREPARE_DPDK,
        "for slot in 5 6 7; do echo 0000:00:0$slot.0 >/sys/bus/pci/drivers/virtio-pci/unbind; done",
        *bind(5, 6, 7),
        "n=0; for old in $(ls /sys/class/net | grep eth); do",
        "/bin/ip link set $old name eth$n; n=$((n+1)); done",
        *linux_bond(theirs),
        *as_the_peer(tunnel, "bond"),
        *linux_guest.START_DAEMON,
        "echo all-up",
    ]
    modules = [*linux_guest.MODULES, *linux_guest.VFIO, "bonding"]
    linux_guest.boot(bed, script, modules, devices, 1024)
    host = bed.host(1, "lan1")

    def await_state(n, *states):
        def last_state():
            lines = (bed.folder / "console").read_text().split(f"member 0000:00:0{5 + n}.0 is ")
            return lines[-1].startswith(states)

        wait_for(last_state, 30)

    for n in (0, 1, 0):
        await_state(1 - n, *["active", "on standby"][: 1 if ours == "lacp" else 2])
        for end in ("ours", "theirs"):
            linux_guest.set_link(bed, f"{end}{n}-nic", False)
        await_state(n, "down")
        await_state(1 - n, "active")
        check_traffic(host, "10.2.0.1", [1400], "do")
        for end in ("ours", "theirs"):
            linux_guest.set_link(bed, f"{end}{n}-nic", True)
