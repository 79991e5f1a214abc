"""A real Linux kernel is the peer gateway."""

import hashlib
import json
import os

import linux_guest
import pytest
from testbed import STANDARD_SUITES, Gateway, Tunnel, run, wait_for

# Each tunnel with ESN starts here, so that both directions cross into the next 32 bits.
NEAR_THE_WRAP = 0xFFFF_FFFA


def algorithms(tunnel, site):
    key, auth_key = (f"0x{keys[site].hex()}" for keys in (tunnel.key_from, tunnel.auth_key_from))
    if not tunnel.hmac:
        name = "rfc4106(gcm(aes))" if tunnel.mode == "gcm16" else "rfc7539esp(chacha20,poly1305)"
        return f"aead '{name}' {key} 128"
    name = "cbc(aes)" if tunnel.mode == "cbc" else "rfc3686(ctr(aes))"
    bits = 96 if tunnel.hmac == "sha1" else 128
    return f"enc '{name}' {key} auth-trunc 'hmac({tunnel.hmac})' {auth_key} {bits}"


def xfrm_commands(tunnel, start):
    here = f"10.2.{tunnel.number}"
    yield f"/bin/ip address add {here}.1/32 dev lo"
    for site, direction in ((1, "in"), (2, "out")):
        ends = f"src 192.0.2.{site} dst 192.0.2.{3 - site} proto esp mode tunnel"
        ends += f" reqid {tunnel.number + 1}"
        counter = "replay-seq" if direction == "in" else "replay-oseq"
        yield (
            f"/bin/ip xfrm state add {ends.replace(' mode', f' spi {tunnel.spi_from[site]} mode')}"
            f" replay-window 64 {counter} {start} {'flag esn' if tunnel.esn else ''}"
            f" {algorithms(tunnel, site)}"
        )
        subnets = ["10.1.0.0/16", f"{here}.0/24"][:: 1 if direction == "in" else -1]
        yield "/bin/ip xfrm policy add src {} dst {} dir {} tmpl {}".format(
            *subnets, direction, ends
        )


def resume(gateway, tunnels):
    def counters(site):
        sas = (t.spi_from[site].to_bytes(4, "big") + t.key_from[site] for t in tunnels)
        return {
            hashlib.sha256(b"warpseal state" + sa).hexdigest()[:32]: NEAR_THE_WRAP for sa in sas
        }

    saved = {"version": 1, "iv_mark": 0, "outbound": counters(1), "inbound": counters(2)}
    gateway.state.mkdir()
    (gateway.state / "counters.json").write_text(json.dumps(saved))


@pytest.mark.skipif(linux_guest.find_kernel() is None, reason="tools/test.sh unpacks the kernel")
def test_ping_and_tcp_in_every_standard_suite(bed):
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("no access to /dev/net/tun")
    kinds = [(suite, esn) for suite in reversed(STANDARD_SUITES) for esn in (False, True)]
    tunnels = [Tunnel(number, suite, esn) for number, (suite, esn) in enumerate(kinds)]
    wrapping = [tunnel for tunnel in tunnels if tunnel.esn]
    run("ip", "tuntap", "add", "wan1", "mode", "tap")
    bed.bring_up("wan1")
    host = bed.host(1)
    gateway = Gateway(bed, 1, tunnels)
    resume(gateway, wrapping)
    gateway.start()

    script = [
        "/bin/ip link set lo up",
        "/bin/ip link set eth0 up",
        "/bin/ip address add 192.0.2.2/24 dev eth0",
        "/bin/ip route add 10.1.0.0/16 via 192.0.2.1",
    ]
    for tunnel in tunnels:
        script += xfrm_commands(tunnel, NEAR_THE_WRAP if tunnel.esn else 0)
        script.append(f"ping -c 1 -w 20 -I 10.2.{tunnel.number}.1 10.1.0.2")
    script += ["nc -ll -p 7 -e cat &", "sleep 1", "echo all-up"]
    console = linux_guest.boot(bed, "wan1", "\n".join(script))
    wait_for(lambda: any(word in console.read_text() for word in ("all-up", "panic")), 180)
    assert "all-up" in console.read_text(), console.read_text()

    for tunnel in tunnels:
        address = f"10.2.{tunnel.number}.1"
        for size in (0, 1410):
            run(*host, "ping", "-c", 3, "-i", 0.01, "-w", 20, "-M", "do", "-s", size, address)
        text = os.urandom(20_000).hex()
        assert run(*host, "nc", "-N", address, 7, input=text).stdout == text

    for reason in ("auth_failed", "replay", "bad_padding", "selector_mismatch"):
        assert gateway.metric(f'drops_total{{reason="{reason}"') == 0
    gateway.stop()
    saved = json.loads((gateway.state / "counters.json").read_text())
    for way in ("outbound", "inbound"):
        assert sum(number > 1 << 32 for number in saved[way].values()) == len(wrapping)
