"""What a gateway says of its routes, and routing daemons to give it some."""

import json
import os
import shutil
from pathlib import Path

import pytest
from testbed import BIN, run, wait_for

FRR = Path("/usr/lib/frr")
# FRR insists on these, even for root.
FRR_GROUPS = "root:x:0:\nfrr:x:0:root\nfrrvty:x:0:root\n"

needs_routing = pytest.mark.skipif(
    not (shutil.which("bird") and FRR.exists() and os.access("/dev/net/tun", os.W_OK)),
    reason="it takes BIRD, FRR and /dev/net/tun",
)


def route_command(gateway, *words, **options):
    return run(BIN / "warpseal", "route", *words, "--socket", gateway.socket, **options)


def paths_to(gateway, address, vrf="main"):
    """Of the best route: its type, or for each path the tunnel or router, and any weight."""
    answer = route_command(gateway, "get", address, "--vrf", vrf, "--json", check=False)
    for route in json.loads(answer.stdout)["routes"]:
        if route["type"] != "unicast":
            return [route["type"]]
        return sorted(
            path.get("tunnel", path.get("via", "link"))
            + (f"*{path['weight']}" if path.get("weight", 1) != 1 else "")
            for path in route["paths"]
        )
    return []


def await_paths(gateway, address, *paths, vrf="main", seconds=30):
    try:
        wait_for(lambda: paths_to(gateway, address, vrf) == list(paths), seconds)
    except AssertionError:
        assert paths_to(gateway, address, vrf) == list(paths)


def start_bird(bed, name, conf, inside=()):
    """Returns the start of a command for it."""
    file, socket = bed.folder / f"bird-{name}.conf", bed.folder / f"bird-{name}"
    file.write_text(f'log "{bed.folder}/bird-{name}.log" all;\n{conf}')
    bed.spawn(*inside, "bird", "-f", "-c", file, "-s", socket)
    return ["birdc", "-s", socket]


def start_frr(bed, daemon, conf):
    """With zebra, in this namespace."""
    folder = bed.folder / "frr"
    folder.mkdir()
    (folder / "group").write_text(FRR_GROUPS)
    script = f'mount --bind {folder}/group /etc/group && mount -t tmpfs none /var/tmp && exec "$@"'
    for name in ("zebra", daemon):
        (folder / name).write_text(conf if name == daemon else "")
        bed.spawn(
            *(
                "unshare",
                "--mount",
                "sh",
                "-c",
                script,
                "sh",
                FRR / name,
                "-u",
                "root",
                "-g",
                "root",
            ),
            *("-f", folder / name, "-i", folder / f"{name}.pid", "-z", folder / "zserv", "-P", 0),
            *("--vty_socket", folder, "--log", f"file:{bed.folder}/{name}.log"),
        )
        wait_for((folder / f"{name}.vty").exists)
