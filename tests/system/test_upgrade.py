"""What an earlier release has stored opens whole."""

import json
import shutil
import struct

from streams import Wire, spi_in
from testbed import ENGINE, ROOT, Gateway, Tunnel, run

# Commit c377c71 wrote it at site 1, after 7 pings through tunnel 0 and 3 through tunnel 1.
FORMAT_1 = ROOT / "tests/vectors/counters-format-1.json"


def known_tunnel(number):
    tunnel = Tunnel(number)
    tunnel.key_from = {site: bytes(range(site, site + 36)) for site in (1, 2)}
    return tunnel


def test_counters_of_format_1_go_on(bed):
    bed.cable("wan1", "wan2")
    host, _ = (bed.host(n) for n in (1, 2))
    near, far = (Gateway(bed, n, [known_tunnel(0)], ENGINE) for n in (1, 2))
    near.state.mkdir()
    shutil.copy(FORMAT_1, near.state / "counters.json")
    before = json.loads(FORMAT_1.read_text())
    wire = Wire(bed, [], "wan2", 120)
    near.start()
    far.start()  # without state, so it sends numbers that site 1 has seen

    assert " 2 received" in run(*host, "ping", "-c9", "-i0.1", "-W5", "10.2.0.2").stdout
    assert near.metric('drops_total{reason="replay"') == 7
    near.stop()
    own = [frame for frame, _ in wire.frames() if spi_in(frame) == known_tunnel(0).spi_from[1]]
    numbers = [struct.unpack_from("!IQ", frame, 38) for frame in own]
    assert [sequence for sequence, _ in numbers] == list(range(8, 17))
    assert min(iv for _, iv in numbers) > before["iv_mark"]

    after = json.loads((near.state / "counters.json").read_text())
    assert after["version"] == 1
    for direction, now in (("outbound", 16), ("inbound", 9)):
        assert after[direction] == {
            key: now if count == 7 else 3 for key, count in before[direction].items()
        }
        assert sorted(before[direction].values()) == [3, 7]
