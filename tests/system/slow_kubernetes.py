"""The manifests against their schemas, and the container's start with their configuration."""

import json
import os
import re
import sys

import pytest
from testbed import BIN, ROOT, run

MANIFESTS = ROOT / "deploy/kubernetes"
SCHEMAS = ROOT / ".deps/schemas"
# The operator's schema comes as classes, which pass over fields that they do not know.
CHECK_MONITOR = """import sys, yaml
from cloudcoil.models.prometheus_operator.v1 import PodMonitor
given = yaml.safe_load(open(sys.argv[1]))
assert PodMonitor.model_validate(given).model_dump(by_alias=True, exclude_unset=True) == given"""


@pytest.fixture(scope="module")
def is_valid():
    run(sys.executable, "-m", "venv", SCHEMAS)
    packages = ("kubernetes-validate==1.37.0", "cloudcoil.models.prometheus_operator==0.80.1.0")
    run(SCHEMAS / "bin/pip", "install", *packages, timeout=600)

    def check(file):
        is_monitor = file.name == "monitor.yaml"
        program = (
            ("python", "-c", CHECK_MONITOR) if is_monitor else ("kubernetes-validate", "--strict")
        )
        return run(SCHEMAS / "bin" / program[0], *program[1:], file, check=False).returncode == 0

    return check


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("gateway", "httpGet"),
        ("devices", "data"),
        ("connectx/devices", "data"),
        ("monitor", "interval"),
    ],
)
def test_a_manifest_fits_its_schema_and_would_not_with_a_typo(is_valid, tmp_path, name, field):
    file = MANIFESTS / f"{name}.yaml"
    assert is_valid(file)
    (tmp_path / file.name).write_text(re.sub(rf"\b{field}:", f"{field}x:", file.read_text()))
    assert not is_valid(tmp_path / file.name)


def read(name):
    script = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.stdin))))"
    text = (MANIFESTS / name).read_text()
    return json.loads(run(SCHEMAS / "bin/python", "-c", script, input=text).stdout)


def merge(base, patch):
    if isinstance(patch, dict):
        return base | {key: merge(base.get(key, {}), value) for key, value in patch.items()}
    if isinstance(patch, list) and isinstance(patch[0], dict):
        by_name = [{one["name"]: one for one in entries} for entries in (base, patch)]
        return list(merge(*by_name).values())
    return patch


def patched_gateway(is_valid, folder, patch):
    patched = merge(*read("gateway.yaml"), *read(patch))
    (folder / "patched.yaml").write_text(json.dumps(patched))
    assert is_valid(folder / "patched.yaml")
    assert len(patched["spec"]["template"]["spec"]["containers"]) == 1
    return patched


def test_the_ike_patch_mounts_what_it_adds(is_valid, tmp_path):
    pod = patched_gateway(is_valid, tmp_path, "ike/patch.yaml")["spec"]["template"]["spec"]
    mounted = {one["name"] for one in pod["containers"][0]["volumeMounts"]}
    assert {"tun", "config"} <= {one["name"] for one in pod["volumes"]} <= mounted


def test_the_connectx_patch_fits_the_gateway_and_its_networks(is_valid, tmp_path):
    patched = patched_gateway(is_valid, tmp_path, "connectx/patch.yaml")
    pod = patched["spec"]["template"]
    networks = {one["metadata"]["name"]: one for one in read("connectx/networks.yaml")}
    pools = json.loads(read("connectx/devices.yaml")[0]["data"]["config.json"])["resourceList"]
    attached = pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"].split(", ")
    for name, pool in zip(attached, pools, strict=True):
        (resource,) = networks[name]["metadata"]["annotations"].values()
        assert resource == f"{pool['resourcePrefix']}/{pool['resourceName']}"
        assert resource in pod["spec"]["containers"][0]["resources"]["limits"]
        assert json.loads(networks[name]["spec"]["config"])["type"] == "sriov"


def test_the_container_fills_in_what_the_device_plugin_gives(tmp_path):
    pools = json.loads((MANIFESTS / "devices.yaml").read_text().split("|")[1])["resourceList"]
    environment = {"PATH": f"{BIN}:{os.environ['PATH']}", "WARPSEAL_RUN": tmp_path / "run"}
    for number, pool in enumerate(pools):
        resource = f"{pool['resourcePrefix']}/{pool['resourceName']}"
        assert f"{resource}: " in (MANIFESTS / "gateway.yaml").read_text()
        environment["PCIDEVICE_" + re.sub(r"\W", "_", resource).upper()] = f"0000:3b:0{number}.1"
    keygen = (BIN / "warpseal", "keygen", "--suite", "aes256-sha256")
    text = re.sub("{}", lambda _: run(*keygen).stdout, (MANIFESTS / "warpseal.conf").read_text())
    environment["WARPSEAL_CONFIG"] = tmp_path / "conf"
    (tmp_path / "conf").write_text(text.replace("site-b", "$PATH"))
    shown = run(ROOT / "deploy/container/start.sh", "--check", env=environment).stdout
    assert 'tunnel "$PATH"' in shown
    cores = sorted(os.sched_getaffinity(0))
    filled = (tmp_path / "run/warpseal.conf").read_text()
    assert f'cores = "{",".join(map(str, cores[1:] or cores))}"' in filled
    assert 'device = "0000:3b:01.1"' in filled
