"""The package under real systemd and udev, in a virtual machine without an IOMMU. It downloads,
and builds the first release to upgrade from."""

import json
import os
import platform
import re
import shutil
import socket
import subprocess

import linux_guest
import pytest
from slow_install import HALF_AN_HOUR, package_plugin, within
from testbed import BIN, ENGINE, ROOT, Gateway, Tunnel, run, wait_for

FIRST_RELEASE = "c377c716df47"
NICS = {"lan1": "0000:00:05.0", "wan2": "0000:00:06.0"}  # by the tap at the cable's other end
SHELL_UNIT = """[Service]
ExecStart=/bin/sh -c 'exec 3<>/dev/virtio-ports/shell; echo ready >&3; sh <&3 >&3 2>&3'
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
"""


def build_first_release(folder):
    if run("git", "-C", ROOT, "cat-file", "-e", FIRST_RELEASE, check=False).returncode != 0:
        pytest.skip("this clone lacks the first release")
    run("sh", "-ec", 'git -C "$0" archive $1 | tar -xC "$2"', ROOT, FIRST_RELEASE, folder)
    options = ("-DWARPSEAL_GPU=OFF", "-DWARPSEAL_TESTS=OFF")
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options)
    run("cmake", "--build", folder / "build", "-j", os.cpu_count(), timeout=HALF_AN_HOUR)
    return folder / "build"


def add_vfio_without_iommu(root):
    """Debian's kernels leave that mode out. It lies in one module, which builds alone."""
    work = root.with_name("work")
    run("cp", "-a", root, work, timeout=600)
    script = """
        apt-get install -y --no-install-recommends linux-headers-amd64 linux-source make xz-utils
        cd /usr/src; tar -xf linux-source-*.tar.xz --wildcards --strip-components=2 '*/drivers/vfio'
        make -C /lib/modules/*/build M=$PWD/vfio KCFLAGS=-DCONFIG_VFIO_NOIOMMU=1 vfio.ko"""
    run(*within(work, "/dev", "/proc"), "sh", "-ec", script, timeout=HALF_AN_HOUR)
    (packaged,) = root.glob("usr/lib/modules/*/kernel/drivers/vfio/vfio.ko*")
    packaged.unlink()
    shutil.copy(work / "usr/src/vfio/vfio.ko", packaged.parent)
    run("chroot", root, "depmod", packaged.parents[3].name)
    shutil.rmtree(work)


# Before the test bed, which has no way out.
@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A folder with the disk, the kernel and its initrd. The disk has the packages in /root."""
    release = platform.freedesktop_os_release()
    if os.getuid() != 0 or release["ID"] != "debian" or not shutil.which("debootstrap"):
        pytest.skip("it takes root, Debian and debootstrap")
    folder = tmp_path_factory.mktemp("machine")
    root = folder / "root"
    run("debootstrap", "--variant=minbase", release["VERSION_CODENAME"], root, timeout=HALF_AN_HOUR)
    needs = [
        "systemd-sysv",
        "udev",
        "kmod",
        "iproute2",
        "ethtool",
        "linux-image-amd64",
        "librte-meta-allpmds",
        "driverctl",
    ]
    for name, build in (
        ("old", build_first_release(tmp_path_factory.mktemp("old"))),
        ("new", BIN.parent),
    ):
        run("cpack", "-B", folder / name, cwd=build, timeout=HALF_AN_HOUR)
        (package,) = (folder / name).glob("*.deb")
        shutil.copy(package, root / f"root/{name}.deb")
        needs.append(run("dpkg-deb", "--field", package, "Depends").stdout.strip())
    plugin = package_plugin(folder / "plugin")
    for built in (package, plugin):
        shutil.copy(built, root / "root")
    depends = run("dpkg-deb", "--field", plugin, "Depends").stdout.strip().split(", ")
    needs += [one for one in depends if not one.startswith("warpseal ")]
    install = (
        "env",
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "satisfy",
        "-y",
        "--no-install-recommends",
    )
    run(*within(root, "/dev", "/proc"), *install, *needs, timeout=HALF_AN_HOUR)
    add_vfio_without_iommu(root)
    run("chroot", root, "sh", "-c", "apt-get clean; rm -r /var/lib/apt/lists/*")
    (root / "etc/systemd/system/shell.service").write_text(SHELL_UNIT)
    run("chroot", root, "systemctl", "enable", "shell.service")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, folder)
    run("mke2fs", "-t", "ext4", "-d", root, folder / "disk", "2G", timeout=600)
    shutil.rmtree(root)
    yield folder
    shutil.rmtree(folder)


class Machine:
    def __init__(self, bed, disk, taps=tuple(NICS)):
        shell = bed.folder / f"shell-{taps[0]}"
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(shell))
        listener.listen()
        devices = ["-drive", f"file={disk / 'disk'},format=raw,if=virtio,snapshot=on"]
        devices += [
            "-device",
            "virtio-serial-pci,addr=09.0",
            "-device",
            "virtserialport,chardev=shell,name=shell",
        ]
        devices += ["-chardev", f"socket,id=shell,path={shell}"]
        for tap, address in zip(taps, NICS.values(), strict=True):
            devices += ["-netdev", linux_guest.tap_for(tap)]
            mac = f"52:54:00:00:{ord(tap[0]):02x}:0{tap[-1]}"  # two machines share a link
            devices += [
                "-device",
                f"virtio-net-pci,netdev={tap},addr={address[-4:]},mac={mac},romfile=",
            ]
        bed.spawn(
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-cpu", "max", "-m", 3072),
            *("-kernel", disk / "vmlinuz", "-initrd", disk / "initrd.img", *devices),
            *("-append", "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0"),
            *("-serial", f"file:{shell}.log"),
        )
        connection, _ = listener.accept()
        connection.settimeout(300)
        self.shell = connection.makefile("rw")
        assert self.shell.readline() == "ready\n"

    def run(self, command, check=True):
        self.shell.write(f'(set -e\n{command}\n) </dev/null; printf "\\nexit code %d\\n" $?\n')
        self.shell.flush()
        output = ""
        while not (line := self.shell.readline()).startswith("exit code "):
            assert line, output
            output += line
        if check and line != "exit code 0\n":
            pytest.fail(command + output + self.run("journalctl -n 30", check=False))
        return output.strip()

    def configure(self, tunnels, plain, cipher):
        listed = ", ".join(tunnel.config(1, 2) for tunnel in tunnels)
        self.run(f"""cat >/etc/warpseal/warpseal.conf <<END
            engine = "cpu";
            ports = {{ plain = {{ device = "{plain}"; addresses = "10.1.0.1/16"; }};
                       cipher = {{ device = "{cipher}"; addresses = "192.0.2.1/24"; }}; }};
            tunnels = ( {listed} );\nEND""")

    def obey_doctor(self):
        """Applies its fixes for errors, and returns the names of those checks."""
        checks = json.loads(self.run("warpseal doctor --json || true"))
        errors = [check for check in checks if check["verdict"] == "error"]
        for check in errors:
            self.run(check["fix"])
        self.run("warpseal doctor")
        return {check["check"] for check in errors}

    def property(self, name):
        return self.run(f"systemctl show --value -p {name} warpseal")


@pytest.fixture
def site(disk, bed):
    """The machine at site 1, a host behind it, and a gateway at site 2 with its tunnel."""
    machine = Machine(bed, disk)
    host, _ = bed.host(1, "lan1"), bed.host(2)
    bed.bring_up("wan2")
    tunnel = Tunnel()
    peer = Gateway(bed, 2, [tunnel], ENGINE).start()
    machine.run("ip link set eth0 up; ip link set eth1 up")
    return machine, host, peer, tunnel


def check_pings(host):
    run(*host, "ping", "-c", 3, "-i", 0.1, "-w", 60, "-s", 1400, "10.2.0.2")


def test_start_upgrade_reload_watchdog_and_removal(site, bed):
    machine, host, peer, tunnel = site
    devices = ("net_af_packet0,iface=eth0", "net_af_packet1,iface=eth1")
    machine.run("apt-get install -y /root/old.deb")
    machine.configure([tunnel], *devices)
    machine.run("systemctl enable --now warpseal")
    check_pings(host)
    bed.spawn(*host, "ping", "-q", "-c", 6000, "-i", 0.05, "10.2.0.2", stdout=subprocess.DEVNULL)

    old = machine.property("MainPID")
    machine.run("apt-get install -y /root/new.deb")
    new = machine.property("MainPID")
    assert new not in (old, "0")
    assert "link up" in machine.run("warpseal status")  # which the first release does not say
    check_pings(host)

    machine.configure([tunnel, Tunnel(1)], *devices)
    assert "tunnel-1" in machine.run("systemctl reload warpseal; warpseal status")
    assert machine.property("MainPID") == new

    machine.run(f"kill -STOP {new}")
    wait_for(lambda: machine.property("NRestarts") == "1", 240)
    check_pings(host)
    assert "Watchdog timeout" in machine.run("journalctl -u warpseal")
    assert peer.metric('drops_total{reason="replay"') == 0

    machine.run("apt-get remove -y warpseal")
    assert machine.property("ActiveState") == "inactive"
    machine.run("test -s /var/lib/warpseal/counters.json -a -s /etc/warpseal/warpseal.conf")


def test_af_xdp_and_vfio_work_with_their_drop_ins_and_not_without(site):
    machine, host, _, tunnel = site
    machine.run("apt-get install -y /root/new.deb")
    machine.configure([tunnel], "net_af_xdp0,iface=eth0", "net_af_xdp1,iface=eth1")
    machine.run("if systemctl start warpseal; then false; fi; systemctl stop warpseal")
    assert machine.obey_doctor() == {"service"}
    machine.run("systemctl restart warpseal")
    check_pings(host)

    drop_ins = "/etc/systemd/system/warpseal.service.d"
    machine.run(f"systemctl stop warpseal; rm -r {drop_ins}; systemctl daemon-reload")
    machine.configure([tunnel], *NICS.values())
    assert machine.obey_doctor() == {"hugepages", "binding", "iommu", "service"}
    machine.run("udevadm settle; systemctl restart warpseal")
    check_pings(host)
    assert "net_virtio" in machine.run("journalctl -u warpseal")
    machine.run(f"rm -r {drop_ins}; systemctl daemon-reload")
    machine.run("if systemctl restart warpseal; then false; fi")


def test_the_readmes_commands_bring_up_an_ike_tunnel(disk, bed):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (block,) = (one for one in blocks if "warpseal-strongswan" in one)
    commands = [line.removeprefix("sudo ") for line in block.splitlines()]
    assert len(commands) <= 4

    bed.switch("wan")
    machines = [Machine(bed, disk, (f"lan{n}", f"wan{n}")) for n in (1, 2)]
    host, _ = (bed.host(n, f"lan{n}") for n in (1, 2))
    for number, (machine, name) in enumerate(zip(machines, ("site-a", "site-b"), strict=True), 1):
        run("ip", "link", "set", f"wan{number}", "master", "wan", "up")
        machine.run("for n in 0 1; do ip link set eth$n name eth1$n; done")
        machine.run("for n in 0 1; do ip link set eth1$n name eth$((n + 1)) up; done")
        for command in commands:
            if number == 2 and command.startswith("warpseal init"):  # the README has it copied
                copied = machines[0].run("tar -cC /root sites | base64")
                machine.run(f"base64 -d <<END | tar -xC /root\n{copied}\nEND")
            else:
                machine.run("cd /root; " + command.replace("site-a", name))
    machines[0].run("timeout 120 sh -c 'until warpseal status | grep \"site-b  *up\"; do :; done'")
    assert " 0% packet loss" in run(*host, "ping", "-c3", "-W30", "10.2.0.2").stdout

    machine = machines[0]
    machine.run("warpseal doctor; systemctl stop strongswan")
    assert "strongSwan is not running" in machine.run("warpseal status")
    assert machine.obey_doctor() == {"strongswan"}
    check_pings(host)
