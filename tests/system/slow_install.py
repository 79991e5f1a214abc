"""Installs the package as a new user would, and passes traffic with it. It downloads."""

import os
import platform
import shutil

import pytest
from testbed import BIN, Gateway, Tunnel, run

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
    install = (
        "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /root/*.deb"
    )
    run(*within(root, "/dev", "/proc"), "sh", "-c", install, timeout=HALF_AN_HOUR)
    yield root
    shutil.rmtree(root)


def test_the_package_in_a_clean_root(clean_root, bed):
    assert "warpseal" in (clean_root / "etc/passwd").read_text()
    pass_traffic(bed, lambda name: (*within(clean_root, "/dev", "/proc", "/sys", bed.folder), name))
