"""Boots the distribution's kernel in QEMU, with busybox, ip and a script."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

from testbed import BIN, ROOT, run, wait_for

KERNEL_ROOT = ROOT / ".deps" / "guest-kernel"
DRIVERS = ["virtio_pci", "virtio_net", "xfrm_user", "esp4", "esp6", "8021q"]
CIPHERS = ["aes_generic", "sha512_generic", "hmac", "ctr", "drbg", "ghash-generic", "gcm", "seqiv"]
CIPHERS += ["cbc", "echainiv", "authenc", "authencesn", "sha1_generic", "sha256_generic"]
CIPHERS += ["chacha_generic", "poly1305_generic", "chacha20poly1305"]
MODULES = [*DRIVERS, "jitterentropy_rng", *CIPHERS]


def find_kernel(root=KERNEL_ROOT):
    return next(root.glob("boot/vmlinuz-*"), None)


def add_modules(tree, root, version, names):
    """Returns them in the order in which they load. Built-in ones are left out."""
    probe = ["modprobe", "-d", root, "-S", version, "--show-depends", "--all", *names]
    paths = dict.fromkeys(re.findall(r"^insmod (\S+)", run(*probe, check=False).stdout, re.M))
    for number, path in enumerate(paths):
        unpack = {"xz": "xzcat", "zst": "zstdcat", "ko": "cat"}[path.rsplit(".", 1)[1]]
        (tree / f"{number}.ko").write_bytes(subprocess.check_output([unpack, path]))
    return [f"/{number}.ko" for number in range(len(paths))]


def add_with_libraries(tree, program, folder="/bin", root=Path("/")):
    inside = ("chroot", root) if root != Path("/") else ()
    target = tree / str(folder)[1:]
    target.mkdir(parents=True, exist_ok=True)
    shutil.copy(root / str(Path(program).absolute())[1:], target)
    for library in re.findall(r"(/\S+) \(0x", run(*inside, "ldd", program, check=False).stdout):
        (tree / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / library[1:], tree / library[1:])


def tap_for(name):
    return f"tap,id={name},ifname={name},script=no,downscript=no,vnet_hdr=off"


def nic_on(tap):
    return ["-netdev", tap_for(tap), "-device", f"virtio-net-pci,netdev={tap},romfile="]


def add_warpseal(tree, *drivers):
    for program in ("warpseald", "warpseal"):
        add_with_libraries(tree, BIN / program)
    for name in drivers:
        driver = next(Path("/usr/lib").glob(f"*/dpdk/pmds-*/librte_net_{name}.so.*.*"))
        add_with_libraries(tree, driver, driver.parent)


def set_link(bed, name, is_up):
    """Pulls or plugs the cable of a guest's NIC."""
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(bed.folder / "monitor"))
        monitor.sendall(f"set_link {name} {'on' if is_up else 'off'}\n".encode())
        answers = b""
        while answers.count(b"(qemu)") < 2:
            answers += monitor.recv(4096)


WITH_IOMMU = ["-machine", "q35", "-cpu", "max", "-device", "intel-iommu,intremap=on"]
VFIO = ["vfio-pci", "vfio_iommu_type1"]
PREPARE_DPDK = [
    "mkdir -p /sys /var/run /tmp; mount -t sysfs sys /sys; ip link set lo up",
    "echo 256 > /proc/sys/vm/nr_hugepages",
]
START_DAEMON = [
    "warpseald --config /warpseal.conf &",
    "until warpseal status --config /warpseal.conf; do kill -0 $!; sleep 1; done 2>/dev/null",
]


def run_script(bed, tap, lines, more_modules=(), megabytes=256):
    """With the kernel's ESP, and one link."""
    add_with_libraries(bed.folder / "guest", BIN / "test-udp-encap")
    boot(bed, lines, [*MODULES, *more_modules], nic_on(tap), megabytes)


def boot(bed, lines, module_names, devices, megabytes=256, root=None):
    """Returns when it has said all-up. It also has what the caller has put into guest/. The kernel
    and ip may come from the root of another release."""
    script = "\n".join(lines)
    kernel = find_kernel(root or KERNEL_ROOT)
    tree = bed.folder / "guest"
    for folder in ("proc", "dev"):
        (tree / folder).mkdir(parents=True)
    add_with_libraries(tree, shutil.which("busybox"))
    add_with_libraries(tree, "/bin/ip", root=root or Path("/"))
    version = kernel.name.removeprefix("vmlinuz-")
    modules = add_modules(tree, root or KERNEL_ROOT, version, module_names)
    (tree / "init").write_text(f"""#!/bin/busybox sh
        /bin/busybox --install -s /bin
        mount -t proc proc /proc
        mount -t devtmpfs dev /dev
        for module in {" ".join(modules)}; do insmod $module; done
        set -e
        {script}
        sleep 300""")
    (tree / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc > ../initramfs", cwd=tree)

    console = bed.folder / "console"
    console.touch()
    bed.spawn(
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", megabytes),
        *("-kernel", kernel, "-initrd", bed.folder / "initramfs"),
        *("-append", "console=ttyS0 quiet panic=-1 intel_iommu=on", "-serial", f"file:{console}"),
        *("-monitor", f"unix:{bed.folder}/monitor,server,nowait", *devices),
    )
    wait_for(lambda: any(word in console.read_text() for word in ("all-up", "panic")), 180)
    assert "all-up" in console.read_text(), console.read_text()
