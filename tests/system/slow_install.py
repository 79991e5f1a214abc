"""Installs the package as a new user would, and passes traffic with it. It downloads."""

import os
import platform
import re
import shutil

import pytest
from strongswan import PLUGIN, PSK, IkeTunnel, Site, psk_file, reaches
from testbed import BIN, ROOT, Gateway, Tunnel, run

HALF_AN_HOUR = 1800


def pass_traffic(bed, installed):
    """`installed` gives the command for one of the programs."""
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    run(*installed("warpseal"), "init", "--static", bed.folder)
    for number, site in ((1, "site-a"), (2, "site-b")):
        gateway = Gateway(bed, number, [Tunnel()])
        gateway.adopt((bed.folder / site / "warpseal.conf").read_text())
        gateway.start(*installed("warpseald"))
    bed.copy_over_tcp(*hosts, "10.2.0.2")
    assert " up " in run(*installed("warpseal"), "status", "--config", gateway.config).stdout


def within(root, *shared):
    """A prefix for commands. Its mounts end with each."""
    binds = ['mount --bind "$0" "$0"']  # a root that is no mount cannot unshare its mounts
    binds += [f'mkdir -p "$0"{path}; mount --rbind {path} "$0"{path}' for path in shared]
    return ("unshare", "--mount", "sh", "-ec", "; ".join([*binds, 'exec chroot "$0" "$@"']), root)


def package_plugin(folder):
    if not PLUGIN.exists():
        pytest.skip("it takes the plugin: deploy/strongswan/build.sh")
    run("cpack", "-B", folder, cwd=PLUGIN.parent, timeout=HALF_AN_HOUR)
    (package,) = folder.glob("warpseal-strongswan_*.deb")
    return package


# Before the test bed, which has no way out.
@pytest.fixture(scope="module")
def clean_root(tmp_path_factory):
    if os.getuid() != 0 or not shutil.which("debootstrap"):
        pytest.skip("it takes root and debootstrap")
    root = tmp_path_factory.mktemp("root")
    root.chmod(0o755)
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    parts = "main,universe" if platform.freedesktop_os_release()["ID"] == "ubuntu" else "main"
    flags = ("--variant=minbase", f"--components={parts}")
    run("debootstrap", *flags, release, root, timeout=HALF_AN_HOUR)
    run("cpack", "-B", root / "root", cwd=BIN.parent, timeout=HALF_AN_HOUR)
    package_plugin(root / "root")
    install = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends"
    script = f"{install} systemd-standalone-sysusers gettext-base /root/*.deb"
    run(*within(root, "/dev", "/proc"), "sh", "-c", script, timeout=HALF_AN_HOUR)
    yield root
    shutil.rmtree(root)


def test_the_package_in_a_clean_root(clean_root, bed):
    assert "warpseal" in (clean_root / "etc/passwd").read_text()
    pass_traffic(bed, lambda name: (*within(clean_root, "/dev", "/proc", "/sys", bed.folder), name))


def test_the_containers_start_with_the_files_and_capabilities_of_the_ike_pod(clean_root, bed):
    for source, target in re.findall(
        r"^COPY (deploy\S+) /(\S+)", (ROOT / "deploy/container/Containerfile").read_text(), re.M
    ):
        shutil.copy(ROOT / source, clean_root / target)
    pod = ROOT / "deploy/kubernetes/ike"
    conf = (pod / "warpseal.conf").read_text().replace("hugepages = true;", "")
    (clean_root / "etc/warpseal/warpseal.conf").write_text(conf.replace("0.0.0.0", "127.0.0.1"))
    (clean_root / "etc/warpseal/site-b.psk").write_text(PSK)
    added = re.search(r"add: \[(.*)\]", (pod / "patch.yaml").read_text())[1].lower().split(", ")

    bed.cable("wan1", "wan2")
    host = bed.host(1)
    ids = 'local_id = "192.0.2.2"; remote_id = "192.0.2.1"; initiate = false;'
    Site(bed, 2, [IkeTunnel(ike=psk_file(bed) + ids)]).start()
    bed.spawn(  # net_raw is for the ports that stand in for the NICs
        *("unshare", "--pid", "--kill-child", *within(clean_root, "/dev", "/proc", "/sys")),
        *("env", "PCIDEVICE_WARPSEAL_EXAMPLE_PLAIN=net_af_packet0,iface=lan1"),
        "PCIDEVICE_WARPSEAL_EXAMPLE_CIPHER=net_af_packet1,iface=wan1",
        *("setpriv", "--no-new-privs", "--bounding-set", ",+".join(["-all", "net_raw", *added])),
        "warpseal-start",
    )
    assert reaches(host, "10.2.0.2")
