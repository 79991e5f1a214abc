"""What warpseal init writes, run with no more rights than the service has."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from strongswan import Site, needs_strongswan, reaches
from testbed import BIN, ROOT, run

pytestmark = needs_strongswan


@pytest.fixture
def tmp_path():
    """For the test bed. Each pytest that starts closes its usual folders to other users."""
    with tempfile.TemporaryDirectory(prefix="warpseal-service.") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


def test_two_sites_talk(bed):
    unit = (ROOT / "deploy/systemd/warpseal.service.in").read_text()
    granted = re.search("^AmbientCapabilities=(.*)", unit, re.M)[1].lower()
    granted = granted.replace("cap_", "+").replace(" ", ",")
    as_service = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_service += [f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    if run(*as_service, "test", "-w", "/dev/net/tun", check=False).returncode:
        pytest.skip("there is no other user who may make TAP devices")
    program = shutil.copy(BIN / "warpseald", bed.folder)

    bed.cable("wan1", "wan2")
    sites = [Site(bed, n) for n in (1, 2)]
    run(BIN / "warpseal", "init", bed.folder)
    for site, name in zip(sites, ("site-a", "site-b"), strict=True):
        site.gateway.adopt((bed.folder / name / "warpseal.conf").read_text())
        (key,) = (bed.folder / name).glob("*.psk")
        shutil.chown(shutil.copy(key, bed.folder), 65534)
        site.gateway.start(*as_service, program)
        site.charon.start()
    assert reaches(sites[0].host, "10.2.0.2")
    assert "cannot set" not in sites[0].gateway.log.read_text()
