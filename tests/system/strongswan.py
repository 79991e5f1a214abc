"""Real charon processes, and gateways that they key."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import linux_guest
import pytest
from control import Control
from testbed import BIN, ENGINE, ROOT, Gateway, run, wait_for

CHARON = Path("/usr/sbin/charon-systemd")
PLUGINS = Path("/usr/lib/ipsec/plugins")
PLUGIN = BIN.parent / "strongswan" / "libstrongswan-warpseal.so"
# Of what Debian loads by default, those that a gateway needs.
NEEDED = "random nonce openssl pem pkcs1 pkcs8 x509 pubkey revocation constraints hmac kdf"
NEEDED = [*NEEDED.split(), "kernel-netlink", "socket-default", "vici"]

needs_strongswan = pytest.mark.skipif(
    not (CHARON.exists() and PLUGIN.exists() and os.access("/dev/net/tun", os.R_OK | os.W_OK)),
    reason="it takes /dev/net/tun, and strongSwan with the plugin: deploy/strongswan/build.sh",
)


def child(name, local, remote, proposal="aes256gcm16", settings=""):
    lines = [f"local_ts = {local}", f"remote_ts = {remote}", f"esp_proposals = {proposal}"]
    return "\n".join([name + " {", *lines, *settings.split(";"), "}"])


def usual_child(own, name="tunnel-0", proposal="aes256gcm16", settings=""):
    return child(name, f"10.{own}.0.0/16", f"10.{3 - own}.0.0/16", proposal, settings)


def swanctl_conf(own, children, ends=None, auth="psk", settings=""):
    """For site `own`. With `auth` "ppk" it also demands a post-quantum pre-shared key."""
    local, remote = ends or (f"192.0.2.{own}", f"192.0.2.{3 - own}")
    method = "pubkey" if auth == "certificate" else "psk"
    lines = [f"local_addrs = {local}", f"remote_addrs = {remote}", *settings.split(";")]
    if auth == "ppk":
        lines += ["ppk_id = quantum", "ppk_required = yes"]
    lines = "\n".join(lines)
    children = "\n".join(children)
    return f"""connections {{
      peer {{
        version = 2
        proposals = aes128gcm16-prfsha256-x25519
        {lines}
        local {{
          auth = {method}
          id = site-{own}.example
        }}
        remote {{
          auth = {method}
          id = site-{3 - own}.example
        }}
        children {{
          {children}
        }}
      }}
    }}
    secrets {{
      ike {{
        secret = "only for these tests"
      }}
      ppk {{
        id = quantum
        secret = 0x{"5a" * 32}
      }}
    }}"""


def issue_certificates(folders):
    """`folders` has each site's swanctl folder."""
    pki = lambda *words, **options: run("pki", *words, "--outform", "pem", **options).stdout  # noqa: E731
    ca_key, ca = (folders[1].parent / name for name in ("ca.key", "ca.pem"))
    ca_key.write_text(pki("--gen", "--type", "ecdsa"))
    ca.write_text(pki("--self", "--ca", "--in", ca_key, "--dn", "CN=ca"))
    for site, folder in folders.items():
        key, name = pki("--gen", "--type", "ecdsa"), f"site-{site}.example"
        signer = ("--cacert", ca, "--cakey", ca_key)
        own = pki(
            "--issue", "--type", "priv", *signer, "--dn", f"CN={name}", "--san", name, input=key
        )
        for kind, text in (("private", key), ("x509", own), ("x509ca", ca.read_text())):
            (folder / kind).mkdir(parents=True)
            (folder / kind / "own.pem").write_text(text)


def strongswan_conf(log, plugins, more=""):
    listed = "\n".join(f"{name} {{\n load = yes \n}}" for name in plugins)
    return f"""charon {{
      load_modular = yes
      retransmit_timeout = 0.5
      filelog {{
        log {{
          path = {log}
          flush_line = yes
          time_format = %T
          time_add_ms = yes
        }}
      }}
      plugins {{
        {listed}
      }}
      {more}
    }}
    swanctl {{
      load = pem pkcs1 pkcs8 x509 pubkey openssl
    }}"""


def add_to_guest(tree, conf):
    (tree / "etc/swanctl").mkdir(parents=True, exist_ok=True)
    (tree / "etc/swanctl/swanctl.conf").write_text(conf)
    (tree / "etc/strongswan.conf").write_text(strongswan_conf("/dev/console", NEEDED))
    (tree / "var/run").mkdir(parents=True)
    for library in (PLUGINS / f"libstrongswan-{name}.so" for name in NEEDED):
        linux_guest.add_with_libraries(tree, library, PLUGINS)
    for program in (CHARON, shutil.which("swanctl")):
        linux_guest.add_with_libraries(tree, program)
    # For pthread_cancel, which loads it.
    linux_guest.add_with_libraries(tree, "/lib/x86_64-linux-gnu/libgcc_s.so.1", "/lib")


class Charon:
    """With the plugin if it has a gateway, else with kernel-libipsec."""

    def __init__(self, bed, site, gateway=None, inside=()):
        self.bed, self.inside = bed, gateway.inside if gateway else inside
        self.folder = bed.folder / f"swanctl-{site}"
        self.log, self.vici = bed.folder / f"charon-{site}.log", bed.folder / f"vici-{site}"
        self.plugins = bed.folder / f"plugins-{site}"
        self.plugins.mkdir()
        self.folder.mkdir()
        run("cp", *PLUGINS.glob("*.so"), self.plugins)
        run("cp", PLUGIN, self.plugins)  # over one that is installed
        own = (
            f"warpseal {{\nsocket = {gateway.socket}" if gateway else "kernel-libipsec {\nload = 2"
        )
        more = f"plugins {{\n{own}\n}}\nvici {{\nsocket = unix://{self.vici}\n}}\n}}"
        shipped = f"include {ROOT}/deploy/strongswan/warpseal.conf\n" if gateway else ""
        settings = self.folder / "strongswan.conf"
        settings.write_text(shipped + strongswan_conf(self.log, NEEDED, more))
        self.environment = {**os.environ, "STRONGSWAN_CONF": settings, "SWANCTL_DIR": self.folder}
        self.process = None

    def start(self, conf=None):
        if conf:
            (self.folder / "swanctl.conf").write_text(conf)
        self.vici.unlink(missing_ok=True)
        # The machine's own plugin folder stays as it is.
        script = f'mount --bind "$0" {PLUGINS} && exec {CHARON}'
        self.process = self.bed.spawn(
            *self.inside,
            "unshare",
            "--mount",
            "sh",
            "-c",
            script,
            self.plugins,
            env=self.environment,
        )
        wait_for(lambda: self.swanctl("--stats", check=False).returncode == 0, 20)
        self.swanctl("--load-all")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def swanctl(self, *words, **options):
        return run(
            "swanctl", *words, "--uri", f"unix://{self.vici}", env=self.environment, **options
        )

    def initiate(self, name="tunnel-0", **options):
        return self.swanctl("--initiate", "--child", name, "--timeout", 30, **options)

    def logged(self, text):
        return self.log.read_text().count(text)


@dataclasses.dataclass
class IkeTunnel:
    """For testbed.Gateway: all of one site's subnet to all of the other's."""

    name: str = "tunnel-0"
    local: str = ""
    remote: str = ""
    settings: str = ""
    ipv6: bool = False
    layer2: bool = False

    def config(self, own, peer):
        subnets = {
            n: json.dumps([f"10.{n}.0.0/16", f"2001:db8:{n}::/48"][: 1 + self.ipv6]) for n in (1, 2)
        }
        carried = f"local_subnets = {subnets[own]}; remote_subnets = {subnets[peer]};"
        return f"""{{ name = "{self.name}"; keying = "ike"; {self.settings}
          local = "{self.local or f"192.0.2.{own}"}"; remote = "{self.remote or f"192.0.2.{peer}"}";
          {'mode = "layer2";' if self.layer2 else carried} }}"""


class Site:
    """A host, a gateway and its charon. Each but site 1 is in a namespace of its own, since Linux
    has the gateway's address. The link wan<number> is there already."""

    def __init__(self, bed, number, tunnels=None, settings="", address=None, **ports):
        tunnels = tunnels or [IkeTunnel()]
        self.host = bed.host(number, ipv6=tunnels[0].ipv6, address=not tunnels[0].layer2)
        inside = bed.isolate(f"lan{number}", f"wan{number}") if number != 1 else []
        addresses = [address or f"192.0.2.{number}/24", f"2001:db8::{number}/64"]
        addresses = json.dumps(addresses[: 1 + tunnels[0].ipv6])
        cipher = f'addresses = {addresses}; host_interface = "ws-cipher";'
        self.gateway = Gateway(bed, number, tunnels, ENGINE + settings, cipher=cipher, **ports)
        self.gateway.inside = inside
        self.charon = Charon(bed, number, self.gateway)

    def start(self, conf):
        self.gateway.start()
        self.charon.start(conf)
        return self

    def sas(self, direction, tunnel="tunnel-0"):
        control = Control(self.gateway.socket)
        listed = control.do("list_sas", tunnel=tunnel)["sas"]
        control.close()
        return [sa for sa in listed if sa["direction"] == direction]

    def sending_with(self):
        return [sa["spi"] for sa in self.sas("outbound")]


def reaches(host, address, *options):
    """Within half a minute, however many pings are lost first."""
    return (
        run(*host, "ping", "-c1", "-i0.1", "-w30", *options, address, check=False).returncode == 0
    )
