"""The files of `warpseal init --cloud`, against a look-alike of a cloud: Linux in QEMU with XFRM
interfaces, strongSwan and FRR."""

import json
import re

import linux_guest
import pytest
from control import Control
from routing import FRR, FRR_GROUPS, await_paths, needs_routing, start_bird
from strongswan import PSK, Charon, add_to_guest, child, needs_strongswan, reaches, swanctl_conf
from testbed import BIN, ENGINE, Gateway, run, wait_for

pytestmark = [needs_strongswan, needs_routing]
SECRET = 'a "key" # {with} \\ all sorts'
PEERS = ("192.0.2.11", "192.0.2.12")


def cloud_swanctl():
    connections = "".join(
        f"""t{n} {{
          local_addrs = {peer}
          proposals = aes256-sha256-modp2048
          local {{\n auth = psk\n id = {peer}\n }}
          remote {{\n auth = psk\n id = 192.0.2.1\n }}
          children {{
            t{n} {{
              local_ts = 0.0.0.0/0\n remote_ts = 0.0.0.0/0\n esp_proposals = aes256gcm16
              if_id_in = {n}\n if_id_out = {n}
            }}
          }}
        }}\n"""
        for n, peer in enumerate(PEERS, 1)
    )
    secret = f"secret = 0x{SECRET.encode().hex()}"
    return f"connections {{\n{connections}}}\nsecrets {{\n ike {{\n {secret}\n }}\n}}\n"


def cloud_frr(neighbours, sources, prefixes):
    """Tunnel 1 has the lower MED."""
    lines = [f"route-map t{n} permit 1\n set metric {100 * n}\nexit" for n in (1, 2)]
    lines += ["bgp route-map delay-timer 1", "router bgp 64600", "bgp router-id 10.2.0.1"]
    lines += ["no bgp ebgp-requires-policy", "no bgp network import-check"]
    for neighbour, source in zip(neighbours, sources, strict=True):
        settings = ("remote-as 65000", f"update-source {source}", "disable-connected-check")
        lines += [f"neighbor {neighbour} {setting}" for setting in (*settings, "timers connect 2")]
    lines += ["address-family ipv4", *(f"network {prefix}" for prefix in prefixes)]
    lines += [f"neighbor {address} route-map t{n} out" for n, address in enumerate(neighbours, 1)]
    return "\n".join([*lines, ""])


class Cloud:
    """Its far host is 10.2.0.1. It drops outer fragments, and runs commands from port 23."""

    def __init__(self, bed, inside, own, prefixes):
        tree = bed.folder / "guest"
        add_to_guest(tree, cloud_swanctl())
        (tree / "etc/group").write_text(FRR_GROUPS)
        (tree / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        (tree / "etc/frr").mkdir()
        (tree / "etc/frr/bgpd.conf").write_text(cloud_frr(own, inside, prefixes))
        for program in (FRR / "zebra", FRR / "bgpd", "/usr/bin/vtysh", "/usr/sbin/nft"):
            linux_guest.add_with_libraries(tree, program)
        linux_guest.add_with_libraries(tree, "/lib/x86_64-linux-gnu/security/pam_permit.so", "/lib")
        (tree / "etc/pam.conf").write_text(
            "".join(f"other {kind} required /lib/pam_permit.so\n" for kind in ("auth", "account"))
        )
        (tree / "etc/filter").write_text(
            "table ip f { chain c { type filter hook prerouting priority -450; "
            'iifname "eth0" ip frag-off & 0x3fff != 0 drop; }; }\n'
        )
        script = ["mkdir -p /run/frr /var/run/frr /var/lib/frr /var/tmp"]
        script += ["touch /etc/frr/zebra.conf /etc/frr/vtysh.conf"]
        commands = ["link set lo up", "link set eth0 up", "address add 10.2.0.1/32 dev lo"]
        for n in (1, 2):
            commands += [
                f"address add {PEERS[n - 1]}/24 dev eth0",
                f"link add x{n} mtu 1380 up type xfrm dev eth0 if_id {n}",
                f"address add {inside[n - 1]} peer {own[n - 1]} dev x{n}",
            ]
        script += [f"/bin/ip {command}" for command in commands]
        script += [
            "nft -f /etc/filter",
            "charon-systemd &",
            *(f"{name} -d -u root -g root -P 0" for name in ("zebra", "bgpd")),
            "until [ -e /var/run/charon.vici ]; do sleep 0.2; done",
            "swanctl --load-all",
            "nc -ll -p 23 -e /bin/sh &",
            "echo all-up",
        ]
        linux_guest.run_script(bed, "guest0", script, ("xfrm_interface", "nf_tables"), 512)
        self.console = bed.namespace()
        bed.plug("console0", "wan")
        bed.move("console0", self.console)
        run(*self.console, "ip", "address", "add", "192.0.2.99/24", "dev", "console0")
        run(*self.console, "ip", "link", "set", "console0", "up")

    def do(self, command):
        done = run(*self.console, "nc", "-N", PEERS[0], 23, input=f"{command} 2>&1 && echo done\n")
        assert done.stdout.endswith("done\n"), done.stdout

    def configure(self, *lines):
        self.do("vtysh -c configure " + " ".join(f"-c '{line}'" for line in lines))


def attach(bed, cloud, inside, own, prefixes, flags="", change=lambda text: text, swanctl=None):
    """Returns the gateway, its charon, its host and the cloud."""
    if linux_guest.find_kernel() is None:
        pytest.skip("tools/test.sh unpacks the kernel")
    bed.switch("wan")
    bed.plug("wan1", "wan")
    run("ip", "tuntap", "add", "guest0", "mode", "tap")
    run("ip", "link", "set", "guest0", "master", "wan", "up")
    host = bed.host(1)
    gateway = Gateway(bed, 1, [])
    gateway.inside = bed.isolate("lan1", "wan1")
    far = Cloud(bed, inside, own, prefixes)

    key = bed.folder / "key"
    key.write_bytes(f"{SECRET}\r\n".encode("utf-8-sig"))
    flags += f" --cloud {cloud} --cloud-asn 64600 --psk-files {key},{key}"
    flags += f" --peers {','.join(PEERS)} --peer-bgp {','.join(inside)}"
    run(BIN / "warpseal", "init", bed.folder / "site", *flags.split())
    run("cp", *(bed.folder / "site").glob("*.psk"), bed.folder)
    gateway.adopt(ENGINE + change((bed.folder / "site/warpseal.conf").read_text()))
    charon = Charon(bed, 1, gateway.start()).start(swanctl)
    start_bird(bed, 1, (bed.folder / "site/bird.conf").read_text(), gateway.inside)
    return gateway, charon, host, far


def sent_by(gateway, tunnel):
    return gateway.metric(f'tunnel_packets_total{{tunnel="{tunnel}",direction="encrypt"}}')


def test_two_tunnels_with_5000_prefixes(bed):
    def by_if_id(text):
        """The second child is in swanctl.conf, and finds its tunnel by that alone."""
        text = re.sub(r'ike = \{\s*psk_file = "gcp-2.*?\};\n', "", text, flags=re.S)
        return text.replace('name = "gcp-2";', 'name = "second"; if_id = 7;')

    ids = "if_id_in = 7;if_id_out = 7;start_action = start"
    swanctl = swanctl_conf(
        1, [child("any", "0.0.0.0/0", "0.0.0.0/0", settings=ids)], ("192.0.2.1", PEERS[1])
    )
    for old, new in (
        ("aes128gcm16-prfsha256-x25519", "aes256-sha256-modp2048"),
        ("site-1.example", "192.0.2.1"),
        ("site-2.example", PEERS[1]),
        (f'"{PSK}"', f"0x{SECRET.encode().hex()}"),
    ):
        swanctl = swanctl.replace(old, new)

    inside, own = ("169.254.10.1", "169.254.11.1"), ("169.254.10.2", "169.254.11.2")
    prefixes = ["10.2.0.0/16", *(f"100.{64 + n // 256}.{n % 256}.0/24" for n in range(4999))]
    gateway, charon, host, cloud = attach(
        bed, "gcp", inside, own, prefixes, change=by_if_id, swanctl=swanctl
    )

    def all_by(tunnel):
        control, request, paths = Control(gateway.socket), {}, []
        while request is not None:
            page = control.do("list_routes", **request)
            paths += [route["paths"] for route in page["routes"] if route["source"] == "linux"]
            request = page["next"] and {"after": page["next"]}
        control.close()
        return paths == [[{"tunnel": tunnel, "up": True, "weight": 1}]] * len(prefixes)

    def check_traffic(tunnel):
        assert reaches(host, "10.2.0.1")
        before = sent_by(gateway, tunnel)
        run(*host, "ping", "-c30", "-i0.01", "-w30", "10.2.0.1")
        assert sent_by(gateway, tunnel) >= before + 30

    wait_for(lambda: all_by("gcp-1") and sent_by(gateway, "second") > 0, 120)
    check_traffic("gcp-1")
    assert gateway.metric('tunnel_inner_mtu_bytes{tunnel="gcp-1"}') == 1398
    assert reaches(host, "10.2.0.1", "-Mdont", "-s1472")

    cloud.configure("route-map t1 permit 1", "set metric 300")
    wait_for(lambda: all_by("second"), 120)
    check_traffic("second")

    cloud.configure("router bgp 64600", "address-family ipv4", f"no network {prefixes.pop()}")
    await_paths(gateway, "100.83.134.9", seconds=60)
    before = gateway.metric('drops_total{reason="no_tunnel"')
    assert run(*host, "ping", "-c1", "-w1", "100.83.134.9", check=False).returncode == 1
    assert gateway.metric('drops_total{reason="no_tunnel"') > before

    cloud.do("swanctl --load-conns --file /etc/frr/zebra.conf")  # empty, so that it stays down
    cloud.do("swanctl --terminate --ike t2")
    wait_for(lambda: all_by("gcp-1"), 120)
    shown = run(*gateway.inside, "ip", "-json", "link", "show", "ws-gcp2").stdout
    assert "NO-CARRIER" in json.loads(shown)[0]["flags"]
    assert charon.logged("received DELETE for IKE_SA")
    check_traffic("gcp-1")


def test_azure_reaches_its_bgp_addresses_by_host_routes(bed):
    inside, own = ("10.2.255.4", "10.2.255.5"), ("172.31.0.1", "172.31.0.2")
    flags = f"--own-bgp {','.join(own)}"
    gateway, _, host, _ = attach(bed, "azure", inside, own, ["10.2.0.0/16"], flags)
    await_paths(gateway, "10.2.0.1", "azure-1", seconds=120)
    await_paths(gateway, inside[1], "azure-2")
    assert reaches(host, "10.2.0.1")
