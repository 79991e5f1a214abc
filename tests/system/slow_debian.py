"""What is committed, on clean roots of later Debian releases. It downloads."""

import os
import shutil
from pathlib import Path

import pytest
from slow_install import HALF_AN_HOUR, within
from testbed import ROOT, run

pytestmark = pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("debootstrap"), reason="it takes root and debootstrap"
)


def make_root(root, release):
    """With a copy of the source in /src."""
    # debootstrap may be older than the release; the script for sid fits them all.
    mirror = "http://deb.debian.org/debian"
    run("debootstrap", "--variant=minbase", release, root, mirror, "sid", timeout=HALF_AN_HOUR)
    run("sh", "-ec", 'git -C "$0" archive --prefix=src/ HEAD | tar -xC "$1"', ROOT, root)
    if (own := Path("/usr/local/share/ca-certificates")).is_dir():  # as of a proxy
        shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)
    # Testing's lists expire within days, and a mirror may lag. Their signatures are still checked.
    (root / "etc/apt/apt.conf.d/lagging-mirror").write_text('Acquire::Check-Valid-Until "false";\n')


def run_in(root, script):
    own = ("WARPSEAL_BIN", "CUDA_HOME", "CMAKE_CXX_COMPILER_LAUNCHER")
    clean = ("env", *(f"--unset={name}" for name in own), "-C", "/src")
    command = (*within(root, "/dev", "/proc", "/sys"), *clean, "bash", "-ec", script)
    return run(*command, timeout=2 * HALF_AN_HOUR).stdout


@pytest.fixture
def run_on(tmp_path):
    """Runs a script in a new root of that release."""

    def run_script(release, script):
        make_root(tmp_path / "root", release)
        return run_in(tmp_path / "root", script)

    yield run_script
    shutil.rmtree(tmp_path / "root", ignore_errors=True)


def test_the_demo_and_the_package_on_debian_13(run_on):
    script = """tools/demo.sh
        tools/package.sh
        DEBIAN_FRONTEND=noninteractive apt-get install -y ./build/warpseal*.deb
        warpseald --check --config config/examples/bonded.conf"""
    assert "bonded.conf: OK" in run_on("trixie", script)


def test_the_whole_suite_on_debian_13(run_on):
    assert "100% tests passed" in run_on("trixie", "tools/test.sh")


def test_it_compiles_against_dpdk_25_11_or_later(run_on):
    script = """source tools/lib/setup.sh
        build warpseald warpseal warpseal-bench
        pkg-config --atleast-version=25.11 libdpdk"""
    run_on("forky", script)
