"""Fixtures for tests that run the real programs, in network namespaces of their own."""

import contextlib
import ctypes
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("streams", "strongswan", "testbed")
from testbed import Testbed  # noqa: E402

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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """The gateways of a test that failed are still there to say what they dropped."""
    report = (yield).get_result()
    if report.failed and report.when == "call" and "bed" in item.funcargs:
        report.sections.append(("test bed", item.funcargs["bed"].describe()))


def pytest_sessionfinish(session, exitstatus):
    """ctest sees one result for a file, and must not show a skip as a pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and {"skipped", "xfailed"} & reporter.stats.keys():
        session.exitstatus = SKIPPED_FOR_CTEST
