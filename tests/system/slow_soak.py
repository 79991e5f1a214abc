"""Twenty minutes of mixed suites under traffic, with rekeys and reloads."""

import time

from streams import Stream
from strongswan import IkeTunnel, Site, child, needs_strongswan, swanctl_conf
from testbed import wait_for

pytestmark = needs_strongswan

SUITES = ["aes256gcm16-esn", "seal-sha256", "aes128-sha1", "seedgcm16", "pilsungctr-sha256"]


def test_the_counts_balance_and_memory_is_flat(bed):
    bed.cable("wan1", "wan2")
    sites = [Site(bed, n, settings="allow_research_ciphers = true;") for n in (1, 2)]
    for n, site in enumerate(sites, 1):
        # charon makes no second child with the same selectors.
        subnets = [(f"10.{n}.0.0/{bits}", f"10.{3 - n}.0.0/{bits}") for bits in range(16, 21)]
        lives = "rekey_time = 1s;life_time = 60s;rand_time = 0"
        children = [child(s, *ends, s, lives) for s, ends in zip(SUITES, subnets, strict=True)]
        site.start(swanctl_conf(n, children))
    gateways = [site.gateway for site in sites]
    sites[0].charon.initiate(SUITES[0])
    streams = [
        Stream(bed, sites[n].host, sites[1 - n].host, f"10.{2 - n}.0.2", 500, 1000, 10**6)
        for n in (0, 1)
    ]
    start, memory, heap, seen = time.monotonic(), [], [], set()
    while time.monotonic() < start + 20 * 60:
        turn = len(memory) + 1
        # A child that was being rekeyed when it was terminated is still there.
        done = sites[0].charon.initiate(SUITES[turn % len(SUITES)], check=False)
        assert done.returncode == 0 or "existing duplicate" in done.stdout, done.stdout
        seen |= {sa["suite"] for sa in sites[0].sas("outbound")}
        for gateway in gateways:
            gateway.configure([IkeTunnel(settings=f"dscp = {turn % 8}; epoch_bytes = 65536;")])
            gateway.reload()
        time.sleep(2)
        before = SUITES[(turn - 1) % len(SUITES)]
        sites[0].charon.swanctl("--terminate", "--child", before, "--timeout", 5, check=False)
        memory.append(sum(gateway.resident_kib() for gateway in gateways))
        heap.append(sum(gateway.resident_kib("RssAnon") for gateway in gateways))

    for stream in streams:
        stream.await_arrivals()
        stream.stopping.set()
        stream.sending.join()
        assert stream.sent >= len(stream.received) == len(set(stream.received)) > 0.9 * stream.sent
    assert len(seen) == len(SUITES)
    for gateway in gateways:
        wait_for(lambda one=gateway: one.packets_in_flight() == 0)
    quarter = len(memory) // 4
    # The SA index, in DPDK's shared memory, uses its places in turn, touching new pages for long.
    for name, kib, margin in (("resident", memory, 1.02), ("anonymous", heap, 1.005)):
        peaks = [max(kib[quarter * n :][:quarter]) for n in range(4)]
        print(f"{len(kib)} rounds; {name} KiB by quarter: {peaks}")
        assert peaks[3] < margin * peaks[1]
