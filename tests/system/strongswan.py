"""Real charon processes, and gateways that they key."""

import dataclasses
import datetime
import json
import os
from pathlib import Path

import linux_guest
import pytest
from control import Control
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from testbed import BIN, ENGINE, ROOT, Gateway, run, wait_for

CHARON = Path("/usr/sbin/charon-systemd")
PLUGINS = Path("/usr/lib/ipsec/plugins")
# Of what Debian loads by default, those that a gateway needs. strongSwan 6 lacks some.
NEEDED = "random nonce openssl pem pkcs1 pkcs8 x509 pubkey revocation constraints hmac kdf"
NEEDED = [*NEEDED.split(), "kernel-netlink", "socket-default", "vici"]
PSK = "only for these tests"


class Release:
    """The machine's strongSwan, or that in the root of another Debian release."""

    def __init__(self, root=None):
        self.root = Path(root or "/")
        built = self.path("/src/build") if root else BIN.parent
        self.plugin = built / "strongswan/libstrongswan-warpseal.so"
        self.needed = [n for n in NEEDED if self.path(PLUGINS / f"libstrongswan-{n}.so").exists()]

    def path(self, inside):
        return self.root / str(inside).lstrip("/")

    def prefix(self, *binds):
        """For a command that sees each pair's first folder as its second, in mounts of its own."""
        if self.root == Path("/"):
            binds = [(source, target) for source, target in binds if source != target]
        else:
            binds = [*((path, path) for path in ("/dev", "/proc", "/sys")), *binds]
        script = [f"mount --rbind {at} {self.path(to)}" for at, to in binds]
        for source, target in binds:
            if Path(source).is_dir():
                self.path(target).mkdir(parents=True, exist_ok=True)
            elif not self.path(target).exists():
                self.path(target).touch()
        script.append(f'exec chroot {self.root} "$@"')
        return ["unshare", "--mount", "sh", "-ec", "; ".join(script), "sh"]


OWN_RELEASE = Release(os.environ.get("WARPSEAL_STRONGSWAN_ROOT"))
PLUGIN = OWN_RELEASE.plugin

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
        secret = "{PSK}"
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


class Pki:
    """A CA, with its files in one folder."""

    def __init__(self, folder, name="ca"):
        self.folder, self.name = folder, name
        self.key = ec.generate_private_key(ec.SECP256R1())
        (folder / f"{name}.pem").write_bytes(self.sign(name, self.key, name, self.key))

    @staticmethod
    def as_pem(key, lock=None):
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        return key.private_bytes(*form, lock or serialization.NoEncryption())

    @staticmethod
    def sign(name, key, issuer, issuer_key, lifetime=None):
        """Without a lifetime, it is a CA's."""
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        names = [x509.Name.from_rfc4514_string(f"CN={one}") for one in (issuer, name)]
        times = (now - 9 * day, now + (lifetime or day))
        made = x509.CertificateBuilder(
            *names, key.public_key(), x509.random_serial_number(), *times
        )
        made = made.add_extension(x509.BasicConstraints(not lifetime, None), True)
        made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
        return made.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def issue(self, file, lifetime=datetime.timedelta(days=1), name=None, intermediate=False):
        """Returns the settings for an `ike` group."""
        key, issuer, chain = ec.generate_private_key(ec.SECP256R1()), (self.name, self.key), b""
        if intermediate:
            issuer = ("intermediate", ec.generate_private_key(ec.SECP256R1()))
            chain = self.sign(*issuer, self.name, self.key)
        (self.folder / f"{file}.pem").write_bytes(
            self.sign(name or file, key, *issuer, lifetime) + chain
        )
        (self.folder / f"{file}.key").write_bytes(self.as_pem(key))
        (self.folder / f"{file}.key").chmod(0o600)
        return (
            f'certificate = "{file}.pem"; private_key_file = "{file}.key"; ca = "{self.name}.pem";'
        )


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


def add_to_guest(tree, conf, release=None):
    release = release or Release()
    (tree / "etc/swanctl").mkdir(parents=True, exist_ok=True)
    (tree / "etc/swanctl/swanctl.conf").write_text(conf)
    (tree / "etc/strongswan.conf").write_text(strongswan_conf("/dev/console", release.needed))
    (tree / "var/run").mkdir(parents=True)
    for library in (PLUGINS / f"libstrongswan-{name}.so" for name in release.needed):
        linux_guest.add_with_libraries(tree, library, PLUGINS, release.root)
    for program in (CHARON, "/usr/sbin/swanctl"):
        linux_guest.add_with_libraries(tree, program, root=release.root)
    # For pthread_cancel, which loads it.
    unwinder = "/usr/lib/x86_64-linux-gnu/libgcc_s.so.1"
    linux_guest.add_with_libraries(tree, unwinder, "/lib", release.root)


class Charon:
    """With the plugin if it has a gateway, else with kernel-libipsec."""

    def __init__(self, bed, site, gateway=None, inside=(), release=OWN_RELEASE):
        self.bed, self.inside = bed, gateway.inside if gateway else inside
        self.folder = bed.folder / f"swanctl-{site}"
        self.log, self.vici = bed.folder / f"charon-{site}.log", bed.folder / f"vici-{site}"
        self.plugins = bed.folder / f"plugins-{site}"
        self.plugins.mkdir()
        self.folder.mkdir()
        run("cp", *release.path(PLUGINS).glob("*.so"), self.plugins)
        run("cp", release.plugin, self.plugins)  # over one that is installed
        # The machine's own plugin folder stays as it is.
        self.release = release
        self.binds = [(bed.folder, bed.folder), (self.plugins, PLUGINS)]
        own = (
            f"warpseal {{\nsocket = {gateway.socket}" if gateway else "kernel-libipsec {\nload = 2"
        )
        more = f"plugins {{\n{own}\n}}\nvici {{\nsocket = unix://{self.vici}\n}}\n}}"
        shipped = (ROOT / "deploy/strongswan/warpseal.conf").read_text() if gateway else ""
        settings = self.folder / "strongswan.conf"
        settings.write_text(shipped + strongswan_conf(self.log, release.needed, more))
        self.environment = {**os.environ, "STRONGSWAN_CONF": settings, "SWANCTL_DIR": self.folder}
        self.process = None

    def use_hosts(self, file):
        self.binds.append((file, "/etc/hosts"))

    def use_default_timing(self):
        settings = self.folder / "strongswan.conf"
        settings.write_text(settings.read_text().replace("retransmit_timeout = 0.5", ""))

    def start(self, conf=None):
        if conf:
            (self.folder / "swanctl.conf").write_text(conf)
        self.vici.unlink(missing_ok=True)
        self.process = self.bed.spawn(
            *self.inside, *self.release.prefix(*self.binds), CHARON, env=self.environment
        )
        wait_for(lambda: self.swanctl("--stats", check=False).returncode == 0, 20)
        if (self.folder / "swanctl.conf").exists():
            self.swanctl("--load-all")
        return self

    def load(self, conf):
        (self.folder / "swanctl.conf").write_text(conf)
        self.swanctl("--load-all")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def swanctl(self, *words, **options):
        command = ("swanctl", *words, "--uri", f"unix://{self.vici}")
        return run(*self.release.prefix(*self.binds), *command, env=self.environment, **options)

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
    subnets: dict | None = None  # by site, in place of the usual ones
    ike: str | None = None  # the settings of its group, besides the identities

    def config(self, own, peer):
        ids = f'local_id = "site-{own}.example"; remote_id = "site-{peer}.example";'
        group = (
            ""
            if self.ike is None
            else f"ike = {{ {'' if '_id' in self.ike else ids} {self.ike} }};"
        )
        subnets = {
            n: json.dumps([f"10.{n}.0.0/16", f"2001:db8:{n}::/48"][: 1 + self.ipv6]) for n in (1, 2)
        }
        subnets |= {n: json.dumps(net) for n, net in (self.subnets or {}).items()}
        carried = f"local_subnets = {subnets[own]}; remote_subnets = {subnets[peer]};"
        return f"""{{ name = "{self.name}"; keying = "ike"; {self.settings} {group}
          local = "{self.local or f"192.0.2.{own}"}"; remote = "{self.remote or f"192.0.2.{peer}"}";
          {'mode = "layer2";' if self.layer2 else carried} }}"""


class Site:
    """A host, a gateway and its charon. Each but site 1 is in a namespace of its own, since Linux
    has the gateway's address. The link wan<number> is there already."""

    def __init__(
        self, bed, number, tunnels=None, settings="", address=None, release=OWN_RELEASE, **ports
    ):
        tunnels = tunnels or [IkeTunnel()]
        self.host = bed.host(number, ipv6=tunnels[0].ipv6, address=not tunnels[0].layer2)
        inside = bed.isolate(f"lan{number}", f"wan{number}") if number != 1 else []
        addresses = [address or f"192.0.2.{number}/24", f"2001:db8::{number}/64"]
        addresses = json.dumps(addresses[: 1 + tunnels[0].ipv6])
        cipher = f'addresses = {addresses}; host_interface = "ws-cipher";'
        self.gateway = Gateway(bed, number, tunnels, ENGINE + settings, cipher=cipher, **ports)
        self.gateway.inside = inside
        self.charon = Charon(bed, number, self.gateway, release=release)

    def start(self, conf=None):
        self.gateway.start()
        self.charon.start(conf)
        return self

    def tunnel(self, name="tunnel-0"):
        """Its status."""
        control = Control(self.gateway.socket)
        (found,) = (one for one in control.do("status")["tunnels"] if one["name"] == name)
        control.close()
        return found

    def sas(self, direction, tunnel="tunnel-0"):
        control = Control(self.gateway.socket)
        listed = control.do("list_sas", tunnel=tunnel)["sas"]
        control.close()
        return [sa for sa in listed if sa["direction"] == direction]

    def sending_with(self):
        return [sa["spi"] for sa in self.sas("outbound")]


def libipsec_peer(bed, address, router=None, number=2):
    inside = bed.namespace()
    bed.move(f"wan{number}", inside)
    for link, own in (("lo", "10.2.0.1/16"), (f"wan{number}", address)):
        run(*inside, "ip", "link", "set", link, "up")
        run(*inside, "ip", "address", "add", own, "dev", link)
    if router:
        run(*inside, "ip", "route", "add", "default", "via", router)
    return Charon(bed, number, inside=inside)


def psk_file(bed, text=PSK, name="psk"):
    """Returns the setting."""
    (bed.folder / name).write_text(text + "\n")
    (bed.folder / name).chmod(0o600)
    return f'psk_file = "{name}";'


def reaches(host, address, *options):
    """Within half a minute, however many pings are lost first."""
    return (
        run(*host, "ping", "-c1", "-i0.1", "-w30", *options, address, check=False).returncode == 0
    )
