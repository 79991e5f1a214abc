"""tools/demo.sh, in both its forms."""

import os
import re
from pathlib import Path

from testbed import ROOT, run


def check_demo(**options):
    before = set(Path("/tmp").glob("warpseal-demo.*"))
    output = run(ROOT / "tools" / "demo.sh", "--no-build", timeout=300, **options).stdout
    assert "ESP(spi=0x00001001,seq=0x1), length 120" in output
    assert len(set(re.findall(r"^([0-9a-f]{64})  (?:sent|received)$", output, re.M))) == 1
    assert float(re.search(r'throughput_gbps{direction="encrypt"} (\S+)', output)[1]) > 0
    assert "The demo passed" in output
    assert set(Path("/tmp").glob("warpseal-demo.*")) <= before
    return output


def test_without_namespaces(tmp_path):
    for name in ("unshare", "sudo"):
        (tmp_path / name).symlink_to("/bin/false")
    output = check_demo(env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "in-memory ports, no NIC" in output


def test_with_namespaces(bed):
    output = check_demo()
    assert "3 received" in output
    assert "iperf Done" in output
