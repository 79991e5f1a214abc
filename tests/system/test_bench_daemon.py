"""The script that measures the real daemon works. No speed is asserted."""

import json
import sys

from routing import needs_routing
from testbed import BIN, ROOT, run


def test_each_kind_is_compared_with_its_baseline():
    options = "--engine cpu --sizes 64 --directions decrypt --seconds 0.05 --repeats 1 --json"
    done = run(sys.executable, ROOT / "tools/bench/daemon_rates.py", "--bin", BIN, *options.split())
    rows = {row["kind"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert len(rows) == 7
    assert rows["many-flows"]["baseline"] == "ipv4-long"
    for row in rows.values():
        assert row["mpps"] > 0
        assert row["ratio"] == row["mpps"] / rows[row["baseline"]]["mpps"]


@needs_routing
def test_routes_are_learnt_for_many_interfaces(bed):
    script = ROOT / "tools/bench/route_learning.py"
    report = json.loads(run(sys.executable, script, "--routes", 3000, "--interfaces", 1000).stdout)
    assert report["packets"] > 0
    assert 0 < report["change_median_ms"] <= report["change_max_ms"]
