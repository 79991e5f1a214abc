"""The linter's check of the direction of includes, on small trees."""

import pytest
from testbed import ROOT, run


def faults_in(root, files):
    """`files` has each one's text."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    done = run(ROOT / ".ci/check_includes.py", root, check=False)
    assert done.returncode == (1 if done.stderr else 0)
    return done.stderr.splitlines()


@pytest.mark.parametrize(
    ("folder", "allowed", "refused"),
    [
        ("common", "common/a.h", "cipher/a.h"),
        ("gpu", "cipher/bulk/a.h", "pipeline/net/a.h"),
        ("pipeline/ipsec", "pipeline/engine/job.h", "pipeline/engine/engine.h"),
        ("pipeline/stack", "common/a.h", "pipeline/ipsec/a.h"),
        ("pipeline/lane", "pipeline/engine/cpu/a.h", "pipeline/control/a.h"),
        ("config", "pipeline/stack/link.h", "pipeline/net/ip.h"),
        ("daemon/control", "pipeline/net/a.h", "daemon/host/a.h"),
        ("daemon/gateway", "gpu/a.h", "daemon/a.h"),
        ("daemon", "daemon/gateway/a.h", "tools/a.h"),
        ("tools", "daemon/a.h", "tests/support/a.h"),
        ("deploy", "deploy/strongswan/a.h", "common/a.h"),
    ],
)
def test_only_the_include_against_the_direction_is_refused(tmp_path, folder, allowed, refused):
    text = f'#include "{allowed}"\n#include <vector>\n#include "{refused}"\n'
    faults = faults_in(tmp_path, {allowed: "", refused: "", f"{folder}/x.cpp": text})
    assert faults == [f"{folder}/x.cpp:3: {folder} may not include {refused}"]


@pytest.mark.parametrize(
    "line", ['#include "../gpu/a.h"', "#include <gpu/a.h>", ' # include"gpu/a.h"']
)
def test_the_spelling_does_not_matter(tmp_path, line):
    faults = faults_in(tmp_path, {"gpu/a.h": "", "cipher/x.h": line})
    assert faults == ["cipher/x.h:1: cipher may not include gpu/a.h"]


def test_ipsec_has_no_mbuf_port_or_log_even_through_other_headers(tmp_path):
    files = {
        "common/inner.h": '#include <spdlog/spdlog.h>\n#include "common/outer.h"',
        "common/outer.h": '#include "common/inner.h"',
        "pipeline/ipsec/x.h": '#include <rte_mbuf.h>\n#include "common/outer.h"',
        "pipeline/ipsec/y.h": '#include <rte_acl.h>\n#include "pipeline/ipsec/x.h"',
    }
    assert faults_in(tmp_path, files) == [
        "pipeline/ipsec/x.h:1: pipeline/ipsec may not include rte_mbuf.h",
        "pipeline/ipsec/x.h:2: pipeline/ipsec may not include spdlog/spdlog.h, which common/outer.h"
        " brings in",
    ]


@pytest.mark.parametrize("file", ["new/x.c", "pipeline/new/x.h", "daemon/new/x.cu", "x.cpp"])
def test_a_folder_needs_a_row(tmp_path, file):
    (fault,) = faults_in(tmp_path, {file: "", "build/x.cpp": "", "tools/new/x.cpp": ""})
    assert fault.startswith(f"{file}: its folder is missing from the table")
