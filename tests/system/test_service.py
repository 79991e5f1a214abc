"""The Debian package, and what the daemon tells systemd and probes."""

import os
import re
import shutil
import socket

import pytest
from slow_install import package_plugin
from strongswan import PLUGIN, PLUGINS, needs_strongswan
from testbed import BIN, ENGINE, Gateway, Tunnel, run


def test_it_notifies_systemd_and_answers_probes(bed, monkeypatch):
    bed.cable("wan1", "wan2")
    bed.cable("lan1", "host1")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(bed.folder / "notify"))
        manager.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())
        gateway = Gateway(bed, 1, [Tunnel()], ENGINE).start()
        assert [manager.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        assert [gateway.page(path) for path in ("healthz", "readyz")] == ["ok\n"] * 2
        gateway.stop()
        while (message := manager.recv(99)) == b"WATCHDOG=1":
            continue
        assert message == b"STOPPING=1"


@pytest.mark.skipif(
    not all(map(shutil.which, ("dpkg-shlibdeps", "systemd-analyze"))),
    reason="it takes dpkg-dev and systemd",
)
def test_the_package_has_a_sound_unit_and_working_completion(tmp_path):
    run("cpack", "-B", tmp_path, cwd=BIN.parent, timeout=300)
    (package,) = tmp_path.glob("warpseal_*.deb")
    assert "librte-ethdev" in run("dpkg-deb", "--field", package, "Depends").stdout
    root = tmp_path / "root"
    run("dpkg-deb", "-x", package, root)
    for path in (
        "doc/warpseal/examples/ike/swanctl.conf",
        "warpseal/grafana/dashboards/overview.json",
    ):
        assert (root / "usr/share" / path).exists()

    unit = root / "usr/lib/systemd/system/warpseal.service"
    assert "ExecStart=/usr/bin/warpseald " in unit.read_text()
    unit.write_text(unit.read_text().replace("=/usr/bin/", f"={root}/usr/bin/"))
    complaints = run("systemd-analyze", "verify", "--man=no", *unit.parent.iterdir()).stderr
    assert "warpseal" not in complaints

    def offers(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
        script += '; _warpseal; echo "${COMPREPLY[@]}"'
        completion = root / "usr/share/bash-completion/completions/warpseal"
        environment = {**os.environ, "PATH": f"{root}/usr/bin:{os.environ['PATH']}"}
        return run("bash", "-c", script, completion, *words, env=environment).stdout.split()

    assert offers("warpseal", "r") == ["reload", "route"]
    assert offers("warpseal", "pcap", "decrypt", "--es") == ["--esn-high"]
    manual = (root / "usr/share/man/man1/warpseal.1").read_text()
    assert all(command in manual for command in offers("warpseal", ""))


@needs_strongswan
@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="it takes dpkg-dev")
def test_the_plugins_package_fits_only_this_version_of_strongswan(tmp_path):
    package = package_plugin(tmp_path)
    assert f".{PLUGINS / PLUGIN.name}\n" in run("dpkg-deb", "--contents", package).stdout
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    bounds = re.findall(r"strongswan-libcharon \((\S+) (\S+)\)", depends)

    def fits(version):
        compare = ("dpkg", "--compare-versions", version)
        return all(run(*compare, *bound, check=False).returncode == 0 for bound in bounds)

    own = run("dpkg-query", "-Wf${Version}", "strongswan-libcharon").stdout
    following = re.sub(r"(\d+)-.*", lambda found: f"{int(found[1]) + 1}-1", own)
    assert [fits(one) for one in ("5.9.1-1", own, own + "+u9", following)] == [
        False,
        True,
        True,
        False,
    ]
