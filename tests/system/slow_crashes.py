"""kill -9 at random moments under traffic, with a state folder that suffers as well."""

import random
import shutil
import struct
import time
from subprocess import DEVNULL

from conftest import unshare
from streams import MARK, Stream, Wire, spi_in
from testbed import BIN, ENGINE, Gateway, Tunnel, run, wait_for

CLONE_NEWNS = 0x20000


def mount_own_disk(folder):
    assert unshare(CLONE_NEWNS)
    run("mount", "--make-rprivate", "/")
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=64k", "none", folder)


def test_200_crashes_repeat_no_iv(bed):
    chance = random.Random(1)
    bed.cable("wan1", "wan2")
    hosts = [bed.host(n) for n in (1, 2)]
    tunnel = Tunnel()
    near, far = (Gateway(bed, n, [tunnel], ENGINE) for n in (1, 2))
    mount_own_disk(near.state)
    counters, journal, filler = (
        near.state / name for name in ("counters.json", "counters.journal", "filler")
    )
    wire = Wire(bed, [], "wan2", 120)
    far.start()
    stream = Stream(bed, *hosts, "10.2.0.2", 1000, count=10**6)
    backups = []

    def refuses(why):
        done = run(BIN / "warpseald", "--config", near.config, check=False)
        assert (done.returncode, why in done.stderr) == (1, True), done.stderr

    def restore(backup):
        for file in (counters, journal):
            file.unlink(missing_ok=True)
        for file, content in backup.items():
            file.write_bytes(content)

    for number in range(200):
        # While the state is whole, the peer needs no help.
        harms = ["lost", "no journal", "old", "cut", "locked", "full", ""]
        harm = chance.choice(harms) if number >= 50 else ""
        if harm == "lost":
            restore({})
        elif harm == "no journal":
            journal.unlink(missing_ok=True)
        elif harm == "old":
            restore(chance.choice(backups))
        elif harm == "cut":
            whole = backups[-1][counters]
            counters.write_bytes(whole[: chance.randrange(len(whole) - 2)])
            refuses("is damaged")
            counters.unlink()
        elif harm == "locked":
            run("mount", "-o", "remount,ro", near.state)
            refuses("Read-only file system")
            run("mount", "-o", "remount,rw", near.state)
        elif harm == "full":
            filler.write_bytes(bytes(shutil.disk_usage(near.state).free))
            refuses("No space left")
            filler.unlink()

        if number % 4 == 3:  # while it starts
            near.process = bed.spawn(BIN / "warpseald", "--config", near.config, stderr=DEVNULL)
            time.sleep(chance.uniform(0, 1))
        else:
            near.start()
            wait_for(lambda: near.metric("tunnel_packets_total") > 0)
            if number < 50:
                stream.await_arrivals()
            if number == 0:
                refuses("another warpseald uses the state folder")
            time.sleep(chance.uniform(0, 0.2))
        near.process.kill()
        near.process.wait()
        if counters.exists():
            backups.append(
                {file: file.read_bytes() for file in (counters, journal) if file.exists()}
            )

    frames = [frame for frame, _ in wire.frames()]
    numbers = [struct.unpack_from("!IQ", frame, 38) for frame in frames if spi_in(frame)]
    assert len({iv for _, iv in numbers}) == len(numbers) > 5000
    assert len({sequence for sequence, _ in numbers}) < len(numbers)  # so the state did suffer
    assert not any(MARK in frame for frame in frames)
    run("umount", near.state)
