"""Bugs that the simulation must catch, planted in a copy of the source."""

import shutil

import pytest
from testbed import ROOT, run

BUGS = {
    "a slot wiped early": (
        "pipeline/lane/lane.cpp",
        "if (scheduler_.batches_retired() < batches_before_release_) return;",
        "",
        "a key changed under a job",
    ),
    "a window moved before authentication": (
        "pipeline/lane/decryptor.h",
        "    submit(packet.mbuf, sa,",
        "    sa.window.accept(job.sequence - 1);\n    submit(packet.mbuf, sa,",
        "a tunnel does not work again",
    ),
    "a job taken as done": (
        "pipeline/ipsec/esp_output.h",
        "result.status == JobStatus::kDone",
        "result.status != JobStatus::kAuthFailed",
        "not properly encrypted",
    ),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("planted") / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build"))
    flags = ("-DWARPSEAL_GPU=OFF", "-DCMAKE_BUILD_TYPE=None", "-DWARPSEAL_WERROR=OFF")
    run("cmake", "-S", copy, "-B", copy / "build", "-G", "Ninja", *flags)
    yield copy
    shutil.rmtree(copy)


@pytest.mark.parametrize("bug", BUGS)
def test_the_simulation_catches(source, bug):
    name, sound, planted, complaint = BUGS[bug]
    text = (source / name).read_text()
    assert text.count(sound) == 1
    (source / name).write_text(text.replace(sound, planted))
    try:
        run("cmake", "--build", source / "build", "--target", "test-faults", timeout=1800)
        program = source / "build/bin/test-faults"
        done = run(program, "--gtest_filter=Simulation/*/0", check=False, timeout=600)
    finally:
        (source / name).write_text(text)
    assert complaint in done.stdout
    assert "WARPSEAL_SEED=" in done.stdout
