"""Fixtures for tests that run the real programs, in network namespaces of their own."""

import contextlib
import ctypes
import os
from pathlib import Path

import pytest
from testbed import Testbed

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SKIPPED_FOR_CTEST = 77


def unshare(flags):
    return ctypes.CDLL(None).unshare(flags) == 0


def enter_new_network():
    if unshare(CLONE_NEWNET):
        return True
    user, group = os.getuid(), os.getgid()
    if not unshare(CLONE_NEWUSER | CLONE_NEWNET):
        return False
    with contextlib.suppress(OSError):
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    return unshare(CLONE_NEWNET)


@pytest.fixture
def bed(tmp_path):
    if not enter_new_network():
        pytest.skip("network namespaces cannot be made here; run the tests as root")
    with contextlib.closing(Testbed(tmp_path)) as testbed:
        yield testbed


def pytest_sessionfinish(session, exitstatus):
    """ctest sees one result for a file, and must not show a skip as a pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = SKIPPED_FOR_CTEST
