"""warpseal init, keygen, status, top, reload and doctor."""

import json
import os
import pwd
import re
import stat
import tempfile
from pathlib import Path

import pytest
from streams import Stream
from testbed import BIN, ENGINE, ROOT, Gateway, Tunnel, run, wait_for

# The service's user, if this machine has one, need not be able to read the sources.
AS_ITSELF = ("--json", "--user", pwd.getpwuid(os.getuid()).pw_name)
NO_WIRES = ("net_null0,no-rx=1", "net_null1,no-rx=1")


def warpseal(*words, **options):
    return run(BIN / "warpseal", *words, **options)


def test_init_writes_two_sites_that_talk(bed):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    warpseal("init", "--static", bed.folder / "made")
    for n, site in ((1, "site-a"), (2, "site-b")):
        made = bed.folder / "made" / site / "warpseal.conf"
        assert stat.S_IMODE(made.stat().st_mode) == 0o600
        assert run(BIN / "warpseald", "--check", "--config", made).stderr == ""
        gateway = Gateway(bed, n, [Tunnel()])
        gateway.adopt(made.read_text())
        gateway.start()
    run(*hosts[0], "ping", "-c1", "-w5", "10.2.0.2")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--b-cipher", "198.51.100.2/24"], "no route to 198.51.100.2; give --a-router"),
        (["--a-plain", "10.2.0.9/16"], "subnets overlap"),
        (["--a-plain", "10.1.0.0/24"], "not a host's address"),
        (["--a-plain", "10.1.0.1"], "--a-plain"),
        (["--plain-device", 'eth0"; engine = "gpu'], "is not a DPDK device"),
    ],
)
def test_init_writes_nothing_unless_all_is_sound(tmp_path, flags, complaint):
    done = warpseal("init", tmp_path, *flags, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert list(tmp_path.iterdir()) == []


CLOUD = "--peers 203.0.113.5,203.0.113.6 --router 192.0.2.254 --cloud aws"
INSIDE = "--peer-bgp 169.254.10.1,169.254.11.1"


def test_init_writes_a_site_for_a_cloud(tmp_path):
    warpseal("init", tmp_path, *f"{CLOUD} {INSIDE} --public-address 198.51.100.7".split())
    assert run(BIN / "warpseald", "--check", "--config", tmp_path / "warpseal.conf").stderr == ""
    assert "169.254.11.2/30" in (tmp_path / "warpseal.conf").read_text()
    assert (tmp_path / "warpseal.conf").read_text().count('local_id = "198.51.100.7"') == 2
    # AWS takes 8 to 64 letters and digits that do not begin with 0.
    keys = {file.read_text() for file in tmp_path.glob("*.psk")}
    assert [bool(re.fullmatch("[1-9a-z][0-9a-z]{7,63}\n", key)) for key in keys] == [True, True]
    assert "neighbor 169.254.10.1 as 64512" in (tmp_path / "bird.conf").read_text()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (CLOUD, "--cloud requires --peer-bgp"),
        (f"{CLOUD} --peer-bgp 169.254.10.1", "each take two values"),
        (f"{CLOUD} --peer-bgp 169.254.10.0,169.254.11.1", "169.254.10.0 is no host of a /30"),
        (f"{CLOUD} --peer-bgp 169.254.10.1,169.254.10.2", "each tunnel needs its own"),
        (f"{CLOUD} {INSIDE} --own-bgp 169.254.10.6", "is not in the /30"),
        (f"{CLOUD} {INSIDE} --psk-files /dev/null,/dev/null", "/dev/null"),
        (f"{CLOUD} {INSIDE}".replace("aws", "gcp"), "give --cloud-asn"),
        (f"{CLOUD} {INSIDE}".replace("aws", "azure"), "give --own-bgp"),
        (f"{CLOUD} {INSIDE}".replace("--router 192.0.2.254", ""), "give --router"),
        (INSIDE, "--peer-bgp requires --cloud"),
    ],
)
def test_init_names_what_a_cloud_lacks(tmp_path, flags, complaint):
    assert complaint in warpseal("init", tmp_path, *flags.split(), check=False).stderr
    assert list(tmp_path.iterdir()) == []


def test_init_crosses_routers_and_never_overwrites(tmp_path):
    flags = [
        "--a-router",
        "192.0.2.9",
        "--b-cipher",
        "198.51.100.2/24",
        "--b-router",
        "198.51.100.9",
    ]
    files = json.loads(warpseal("init", tmp_path, *flags, "--json").stdout)["files"]
    secrets = (tmp_path / "site-b/site-a.psk").read_text()
    assert len(files) == 4
    assert "already exists" in warpseal("init", tmp_path, check=False).stderr
    assert (tmp_path / "site-b/site-a.psk").read_text() == secrets


@pytest.mark.parametrize("suite", ["aes128gcm16", "SEED-SHA1"])
def test_what_keygen_prints_goes_into_a_config(tmp_path, suite):
    text = (ROOT / "config/examples/site-a.conf").read_text().replace("aes256gcm16", suite)
    sas = [warpseal("keygen", "--suite", suite).stdout for _ in range(2)]
    (tmp_path / "conf").write_text(
        re.sub(r"(?<=bound = )\{.*?\}", lambda _: sas.pop(), text, flags=re.S)
    )
    assert sas == []
    run(BIN / "warpseald", "--check", "--config", tmp_path / "conf")


def test_status_and_top_show_rates_and_drops_but_no_key(bed):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    tunnels = [Tunnel(1), Tunnel(0)]
    gateway, _ = (Gateway(bed, n, tunnels, ENGINE).start() for n in (1, 2))
    gateway.config.write_text(gateway.config.read_text().replace("tunnel-1", r"a\x1b[2J\nb"))
    gateway.reload()
    run(*hosts[0], "ping", "-c1", "-W0.1", "10.9.0.1", check=False)
    Stream(bed, *hosts, "10.2.0.2", 1000, 1000).await_arrivals()

    text = warpseal("status", "--config", gateway.config).stdout
    assert re.search(
        r"^tunnel-0 +up +192\.0\.2\.2 +aes256gcm16 +1446 +[\d.]+ [kM]bps +0\.0 bps ", text, re.M
    )
    assert re.search(r"^a\\x1b\[2J\\x0ab +up", text, re.M)
    assert re.search(r"^no_tunnel +encrypt +1 ", text, re.M)
    pages = warpseal(
        "top", "--socket", gateway.socket, "--json", "--count", 2, "--interval", 0.3
    ).stdout
    first, second = (json.loads(line)["tunnels"][1]["encrypt"] for line in pages.splitlines())
    assert second["bits_per_second"] == pytest.approx(8000 * second["packets_per_second"], rel=0.02)
    seconds = (second["packets"] - first["packets"]) / second["packets_per_second"]
    assert 0.3 <= seconds < 10
    assert not any(key.hex()[:16] in text + pages for key in tunnels[1].key_from.values())


def test_status_says_what_to_do_about_a_peer_that_lost_its_state(bed):
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    tunnel = Tunnel(esn=False)
    near, far = (Gateway(bed, n, [tunnel], ENGINE).start() for n in (1, 2))
    run(*hosts[1], "ping", "-c20", "-i0.01", "-W30", "10.1.0.2")
    assert "new key" not in warpseal("status", "--config", near.config).stdout
    far.stop()
    (far.state / "counters.json").unlink()
    far.start()
    run(*hosts[1], "ping", "-c8", "-i0.01", "-W0.2", "10.1.0.2", check=False)
    wait_for(lambda: "lost its state" in warpseal("status", "--config", near.config).stdout)


def test_doctor_finds_each_fault_and_then_none(tmp_path):
    def put(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")

    def build(sound):
        put("sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", 1024)
        put("sys/module/nvidia/version", "999.1.2" if sound else "470.1")
        put("sys/devices/system/node/node1/cpulist", "16-31")
        put("usr/lib/ipsec/plugins/libstrongswan-warpseal.so", "")
        put(
            "etc/strongswan.d/warpseal.conf", (ROOT / "deploy/strongswan/warpseal.conf").read_text()
        )
        put("proc/7/comm", "charon-systemd")
        for core in range(2, 6):
            put(f"sys/devices/system/cpu/cpu{core}/node0/cpulist", "0-15")
        for function in (0, 1):
            device = f"sys/bus/pci/devices/0000:3b:00.{function}"
            put(f"{device}/numa_node", 0 if sound else 1)
            put(f"{device}/max_link_width", 16)
            put(f"{device}/current_link_width", 16 * function if sound else 4)
            (tmp_path / device / "driver").unlink(missing_ok=True)
            (tmp_path / device / "driver").symlink_to("../vfio-pci" if sound else "../ice")
        if sound:
            put("sys/kernel/iommu_groups/0/type", "DMA")
            put("sys/bus/pci/drivers/vfio-pci/bind", "")

    def faults():
        hub = ROOT / "config/examples/hub.conf"
        done = warpseal("doctor", "--config", hub, "--root", tmp_path, *AS_ITSELF, check=False)
        checks = [
            c
            for c in json.loads(done.stdout)
            if c["verdict"] != "ok" and c["check"] not in ("memlock", "kernel")
        ]
        return done.returncode, {
            c["check"]: c["fix"] for c in checks if "no GPU engine" not in c["finding"]
        }

    build(False)
    code, fixes = faults()
    assert (code, set(fixes) | {"driver"}) == (
        1,
        {"hugepages", "binding", "pcie", "numa", "iommu", "vfio", "driver"},
    )
    assert fixes["binding"] == "driverctl set-override 0000:3b:00.1 vfio-pci"
    assert fixes["numa"].endswith("16-31")
    assert "/node1/hugepages/" in fixes["hugepages"]
    build(True)
    assert faults() == (0, {})
    put("sys/bus/pci/devices/0000:3b:00.0/numa_node", 1)  # of the plain port
    assert "/node1/hugepages/hugepages-2048kB/nr_hugepages - - - - 64'" in faults()[1]["hugepages"]


def test_doctor_asks_for_the_hugepages_that_the_rings_take(tmp_path):
    hub = (ROOT / "config/examples/hub.conf").read_text()
    pages = tmp_path / "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
    pages.parent.mkdir(parents=True)

    def check(text, reserved):
        pages.write_text(str(reserved))
        (tmp_path / "a.conf").write_text(text)
        flags = ("--config", tmp_path / "a.conf", "--root", tmp_path, *AS_ITSELF)
        checks = json.loads(warpseal("doctor", *flags, check=False).stdout)
        return next(c for c in checks if c["check"] == "hugepages")

    by_speed = hub.replace("descriptors = 4096;", "")
    assert check(by_speed, 512)["verdict"] == "warning"  # each queue may get 32,768
    for function in (0, 1):
        vendor = tmp_path / f"sys/bus/pci/devices/0000:3b:00.{function}/vendor"
        vendor.parent.mkdir(parents=True)
        vendor.write_text("0x8086\n")
    assert check(by_speed, 512)["verdict"] == "ok"

    jumbo = hub.replace("descriptors = 4096", "descriptors = 32768").replace("= 1500", "= 9000")
    asked = int(check(jumbo, 1024)["fix"].split("- - - - ")[1].split("'")[0])
    assert asked * (2 << 20) > 4 * 32768 * 9000
    assert [check(jumbo, n)["verdict"] for n in (asked - 1, asked)] == ["warning", "ok"]


def doctor_on_tree(root, files, device="0000:3b:00.0", settings=""):
    """Its checks by name, for a machine of those files."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    text = (ROOT / "config/examples/one-armed.conf").read_text().replace("0000:3b:00.0", device)
    (root / "a.conf").write_text(settings + text)
    flags = ("--config", root / "a.conf", "--root", root, *AS_ITSELF)
    return {c["check"]: c for c in json.loads(warpseal("doctor", *flags, check=False).stdout)}


def test_doctor_knows_what_each_kind_of_nic_needs(tmp_path):
    nic = "sys/bus/pci/devices/0000:3b:00.0"
    checks = doctor_on_tree(tmp_path / "mlx", {f"{nic}/vendor": "0x15b3"})
    assert "unset-override" in checks["binding"]["fix"]
    assert "iommu" not in checks

    e810 = {f"{nic}/vendor": "0x8086", f"{nic}/device": "0x1592"}
    package = "lib/firmware/intel/ice/ddp/ice.pkg"
    assert "firmware-" in doctor_on_tree(tmp_path, e810)["ddp"]["fix"]
    assert "zstdcat" in doctor_on_tree(tmp_path, {f"{package}.zst": ""})["ddp"]["fix"]
    assert doctor_on_tree(tmp_path, {package: ""})["ddp"]["verdict"] == "ok"
    assert "ddp" not in doctor_on_tree(tmp_path, {f"{nic}/device": "0x1889"})

    uuid = "000d3a4e-1b2c-000d-3a4e-1b2c000d3a4e"
    checks = doctor_on_tree(tmp_path, {f"sys/bus/vmbus/devices/{uuid}/id": 1}, uuid)
    assert checks["binding"]["fix"] == f"driverctl -b vmbus set-override {uuid} uio_hv_generic"


def test_doctor_recognises_a_virtual_machine_without_an_iommu(tmp_path):
    def fix(files):
        return doctor_on_tree(tmp_path, files)["iommu"]["fix"]

    unsafe = "sys/module/vfio/parameters/enable_unsafe_noiommu_mode"
    assert "intel_iommu=on" in fix({"sys/class/dmi/id/sys_vendor": "Dell Inc."})
    assert "noiommu_mode=1" in fix({"sys/class/dmi/id/sys_vendor": "Amazon EC2"})
    assert "CONFIG_VFIO_NOIOMMU" in fix({"sys/module/vfio/refcnt": 1})
    files = {unsafe: "Y", "sys/kernel/iommu_groups/0/name": "vfio-noiommu"}
    checks = doctor_on_tree(tmp_path, files | {"usr/lib/systemd/system/warpseal.service": ""})
    assert checks["iommu"]["verdict"] == "ok"
    assert "/usr/share/warpseal/systemd/no-iommu.conf" in checks["service"]["fix"]


def test_doctor_judges_only_the_gpus_that_are_there_and_chosen(tmp_path):
    checks = doctor_on_tree(tmp_path, {})
    assert (checks["gpu"]["verdict"], "driver" in checks) == ("ok", False)
    assert doctor_on_tree(tmp_path, {}, settings='engine = "gpu";')["gpu"]["verdict"] == "error"
    files = {}
    for address, width in (("0000:17:00.0", 4), ("0000:ca:00.0", 16)):
        known = {
            "vendor": "0x10de",
            "class": "0x030200",
            "max_link_width": 16,
            "current_link_width": width,
        }
        files |= {f"sys/bus/pci/devices/{address}/{name}": text for name, text in known.items()}
        files[f"proc/driver/nvidia/gpus/{address}/information"] = ""
    if "no GPU engine" in doctor_on_tree(tmp_path, files)["driver"]["finding"]:
        pytest.skip("this build has no GPU engine")
    files = {"sys/module/nvidia/version": "999.1"}
    assert doctor_on_tree(tmp_path, files)["pcie"]["verdict"] == "warning"
    checks = doctor_on_tree(tmp_path, {}, settings="gpus = [1, 15];")
    assert [checks[name]["verdict"] for name in ("driver", "pcie", "kernel")] == [
        "ok",
        "ok",
        "warning",
    ]


def test_doctor_checks_strongswan_and_its_fixes_work(tmp_path):
    text = (ROOT / "config/examples/route-based.conf").read_text().replace("ws-cipher", "ike0")
    (tmp_path / "a.conf").write_text('control_socket = "/run/other.sock";' + text)

    def faults(*files):
        for path, text in files:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        flags = ("--config", tmp_path / "a.conf", "--root", tmp_path, *AS_ITSELF)
        checks = json.loads(warpseal("doctor", *flags, check=False).stdout)
        return [
            c["fix"] for c in checks if c["check"] in ("plugin", "strongswan", "ike") and c["fix"]
        ]

    assert ["warpseal-strongswan" in fix for fix in faults()] == [True]
    *settings, enable, start = faults(
        ("usr/lib/ipsec/plugins/libstrongswan-warpseal.so", ""),
        (
            "etc/strongswan.d/10-warpseal.conf",
            (ROOT / "deploy/strongswan/warpseal.conf").read_text(),
        ),
        ("run/systemd/system/x", ""),
    )
    assert (len(settings), enable, start) == (
        2,
        "systemctl enable strongswan",
        "systemctl start strongswan",
    )
    for fix in settings:
        run("sh", "-ec", fix.split("&&")[0].replace("/etc", f"{tmp_path}/etc"))
    unit = ("etc/systemd/system/multi-user.target.wants/strongswan.service", "")
    assert faults(unit, ("proc/77/comm", "charon-systemd\n")) == []


def doctor_on_interfaces(*names):
    """What it finds wrong with lan0 and wan0, in the checks of those names."""
    # sysfs shows the namespace in which it was mounted.
    script = 'mount -t sysfs none /sys && "$0" doctor --json --config "$1"'
    doctor = ("unshare", "--mount", "sh", "-c", script, BIN / "warpseal")
    checks = json.loads(run(*doctor, ROOT / "config/examples/site-a.conf", check=False).stdout)
    return [c for c in checks if c["check"] in names and c["verdict"] != "ok"]


def test_doctors_fixes_mend_a_linux_interface(bed):
    run("ip", "link", "add", "lan0", "type", "veth", "peer", "name", "wan0", "mtu", 1400)
    run("ethtool", "-K", "wan0", "gro", "on")
    faults = doctor_on_interfaces("port", "mtu", "offloads")
    assert sorted(c["check"] for c in faults) == ["mtu"] + 3 * ["offloads"] + 2 * ["port"]
    run("sh", "-ec", "\n".join(c["fix"] for c in faults))
    wait_for(lambda: doctor_on_interfaces("port", "mtu", "offloads") == [], 10)


def test_doctor_sees_a_pulled_cable_and_admits_what_it_cannot_see(bed):
    bed.cable("lan0", "host")
    bed.cable("wan0", "peer")
    run("ethtool", "-K", "peer", "tx", "off")
    run("ip", "link", "set", "peer", "down")
    inside = bed.namespace()
    bed.move("host", inside)
    run(*inside, "ip", "link", "set", "host", "up")
    wait_for(
        lambda: [c["finding"] for c in doctor_on_interfaces("port")] == ["wan0 has no carrier"], 10
    )
    (unknown,) = doctor_on_interfaces("offloads")
    assert unknown["finding"].startswith("lan0 is a veth whose far end cannot be checked")


@pytest.mark.skipif(os.getuid() != 0, reason="it takes root to act as another user")
@pytest.mark.parametrize("hidden", ["warpseal.conf", "keys/out.key", "keys"])
def test_doctor_fails_files_that_the_services_user_cannot_read(hidden):
    with tempfile.TemporaryDirectory() as name:
        folder, tunnel = Path(name), Tunnel()
        key = tunnel.key_from[1].hex()
        (folder / "keys").mkdir()
        (folder / "keys/out.key").write_text(key)
        listed = tunnel.config(1, 2).replace(f'key = "{key}"', 'key_file = "keys/out.key"')
        (folder / "warpseal.conf").write_text(f"""engine = "cpu"; ports = {{
            plain = {{ device = "net_null0"; addresses = ["10.1.0.1/16"]; }};
            cipher = {{ device = "net_null1"; addresses = ["192.0.2.1/24"]; }}; }};
            tunnels = ( {listed} );""")
        (folder / "passwd").write_text("warpseal:x:4321:4321::/:/bin/false\n")
        run("chown", "-R", "0:4321", folder)
        run("chmod", "-R", "u=rwX,g=rX,o=", folder)
        script = 'mount --bind passwd /etc/passwd && "$0" doctor --config warpseal.conf'
        doctor = ("unshare", "--mount", "sh", "-c", script, BIN / "warpseal")
        run(*doctor, cwd=folder)

        run("chmod", "g=", folder / hidden)
        done = run(*doctor, cwd=folder, check=False)
        assert done.returncode == 1
        assert re.search(f"^error +access .*warpseal.*{hidden}.*denied", done.stdout, re.M)


def test_reload_refuses_a_file_that_is_not_the_daemons(bed):
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE, NO_WIRES).start()
    other, alias = bed.folder / "other.conf", bed.folder / "alias.conf"
    other.write_text(gateway.config.read_text())
    alias.symlink_to(gateway.config)
    done = warpseal("reload", "--config", other, check=False)
    assert done.returncode == 1
    assert f"the daemon uses {gateway.config}, not {other}" in done.stderr
    assert gateway.metric("reloads_total") == 0
    warpseal("reload", "--config", alias.name, cwd=bed.folder)
    warpseal("reload", "--socket", gateway.socket)
    assert gateway.metric('reloads_total{result="success"}') == 2


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_output_that_cannot_be_written_is_a_failure(bed, redirection):
    gateway = Gateway(bed, 1, [Tunnel()], ENGINE, NO_WIRES).start()
    config = ("--config", gateway.config)
    for program, *words in (
        ("warpseal", "keygen"),
        ("warpseal", "--version"),
        ("warpseal", "init", bed.folder / "made"),
        ("warpseal", "doctor", *config),
        ("warpseal", "status", *config),
        ("warpseal", "top", *config),
        ("warpseal", "reload", *config),
        ("warpseald", "--check", *config),
        ("warpseald", "--help"),
    ):
        script = f'exec "$0" "$@" {redirection}'
        done = run("sh", "-c", script, BIN / program, *words, check=False, timeout=20)
        assert done.returncode == 1, words
        assert "cannot write standard output" in done.stderr, words
