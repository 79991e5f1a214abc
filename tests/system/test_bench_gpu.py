"""The benchmarks that need CUDA work, and check their own output. No speed is asserted."""

import json

import pytest
from testbed import BIN, run


def cuda_bench(*arguments):
    done = run(BIN / "warpseal-bench", *arguments, "--json", check=False)
    if "no CUDA" in done.stderr or "CUDA finds none" in done.stderr:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_kernels_reports_each_beside_its_limit():
    results = cuda_bench("kernels")["results"]
    assert len(results) == 5
    assert all(result["gbps"] > 0 and result["limit_gbps"] > 0 for result in results)


def test_papers_runs_what_this_machine_can():
    studies = cuda_bench("papers", "--most-mib", "16")["studies"]
    assert len(studies) == 4
    assert len(studies[3]["figures"]) >= 6
    assert all(figure["ours"] > 0 for study in studies for figure in study["figures"])


def test_doctor_runs_the_kernel():
    cuda_bench("kernels")
    checks = json.loads(run(BIN / "warpseal", "doctor", "--json", check=False).stdout)
    assert [check["verdict"] for check in checks if check["check"] == "kernel"] == ["ok"]
