"""A client, the log, a file or the disk hangs, and the daemon goes on."""

import contextlib
import fcntl
import gzip
import http.client
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from control import Control
from testbed import BIN, Gateway, Tunnel, run, wait_for

# Well below the 30 s for which an idle client keeps its connection. It is no speed target.
PATIENCE = 20


@pytest.fixture
def sites(bed):
    bed.cable("wan1", "wan2")
    host, _ = (bed.host(n) for n in (1, 2))
    tunnel = Tunnel()
    near, far = (Gateway(bed, n, [tunnel], 'engine = "cpu";') for n in (1, 2))
    far.start()
    return near, tunnel, lambda: run(*host, "ping", "-c3", "-i0.05", "-W20", "10.2.0.2")


def stop(gateway, code=0):
    gateway.process.terminate()
    assert gateway.process.wait(PATIENCE) == code


def status(gateway):
    with contextlib.closing(Control(gateway.socket)) as control:
        return control.do("status")


def test_idle_clients_and_unread_scrapes_hold_up_nothing(bed):
    bed.cable("lan1", "host")
    bed.cable("wan1", "peer")
    gateway = Gateway(bed, 1, [Tunnel()], 'engine = "cpu";')
    # A page that is too long for the sockets' buffers.
    policies = ", ".join(f'{{ name = "{n:0200}"; action = "discard"; }}' for n in range(5000))
    gateway.config.write_text(f"{gateway.config.read_text()} policies = ( {policies} );")
    gateway.start()
    with contextlib.ExitStack() as clients:
        for request in [b""] * 100 + [b"GET /met"] * 100 + [b"GET /metrics HTTP/1.0\r\n\r\n"] * 12:
            client = clients.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(PATIENCE)
            client.connect(("127.0.0.1", gateway.port))
            client.sendall(request)
            if request.endswith(b"\n"):
                assert client.recv(15).endswith(b"200 OK")
        assert gateway.page("healthz") == "ok\n"
        assert gateway.metric("tunnel_up") == 1
        stop(gateway)


def test_one_connection_serves_plain_and_compressed_scrapes(sites):
    gateway, _, _ = sites
    gateway.start()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as client:

        def get(path, **headers):
            client.request("GET", path, headers=headers)
            answer = client.getresponse()
            assert not answer.will_close
            return answer.status, answer.getheader("Content-Encoding"), answer.read()

        assert b"\nexposer_scrapes_total 0\n" in get("/metrics")[2]
        _, encoding, page = get("/metrics", **{"Accept-Encoding": "gzip"})
        assert encoding == "gzip"
        assert b"\nexposer_scrapes_total 1\n" in gzip.decompress(page)
        assert get("/other")[0] == 404


def test_a_log_that_nobody_reads_holds_up_nothing(bed, sites):
    gateway, tunnel, ping = sites
    gateway.preamble += 'log_level = "debug";'
    gateway.configure([tunnel])
    gateway.process = bed.spawn(BIN / "warpseald", "-c", gateway.config, stderr=subprocess.PIPE)
    with gateway.process.stderr as log:
        fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
        assert any(b"ready:" in line for line in log)
        with contextlib.closing(Control(gateway.socket)) as control:
            for _ in range(5000):
                assert not control.ask("each refusal is logged")["ok"]
        ping()
        gateway.reload()
        assert gateway.metric("log_lost_lines_total") > 0
        assert "log" in run(BIN / "warpseal", "status", "--socket", gateway.socket).stdout
        stop(gateway)
    assert not (gateway.state / "counters.journal").exists()


def test_a_pipe_as_key_file_fails_one_reload_and_no_later_one(bed, sites):
    gateway, tunnel, ping = sites
    gateway.start()
    pipe = bed.folder / "pipe"
    os.mkfifo(pipe, 0o600)
    key = tunnel.key_from[1].hex()
    sound = gateway.config.read_text()
    gateway.config.write_text(sound.replace(f'key = "{key}"', f'key_file = "{pipe}"'))
    done = gateway.reload(check=False, timeout=PATIENCE)
    assert (done.returncode, "key_file" in done.stdout + done.stderr) == (1, True)

    bed.spawn("sh", "-c", f"(sleep 3; echo {key}) >{pipe}")
    gateway.reload()
    ping()

    with open(os.open(pipe, os.O_RDWR), "wb"):  # a writer that never writes
        gateway.process.send_signal(signal.SIGHUP)
        fds = Path(f"/proc/{gateway.process.pid}/fd")
        if os.access(fds, os.R_OK):
            wait_for(lambda: any(os.path.realpath(fd) == str(pipe) for fd in fds.iterdir()))
        stop(gateway)


def test_a_hung_disk_holds_up_nothing_and_is_named(sites):
    gateway, _, ping = sites
    gateway.start()
    assert gateway.metric("state_folder_ok") == 1
    os.mkfifo(gateway.state / "counters.json.new")  # opening it never returns
    (gateway.state / "counters.json").unlink()
    ping()
    wait_for(lambda: gateway.metric("state_folder_ok") == 0)
    ping()
    assert "has not answered" in status(gateway)["state_trouble"]
    shown = run(BIN / "warpseal", "status", "--socket", gateway.socket).stdout
    assert str(gateway.state) in shown
    assert gateway.page("healthz") == "ok\n"

    gateway.reload()  # with the same keys, it needs no disk
    gateway.configure([Tunnel()])
    done = gateway.reload(check=False)
    assert (done.returncode, "has not answered" in done.stdout + done.stderr) == (1, True)
    ping()
    stop(gateway, 1)


def test_a_folder_that_cannot_be_saved_shows_until_it_can(sites):
    gateway, _, ping = sites
    gateway.start()
    (gateway.state / "counters.json.new").mkdir()
    (gateway.state / "counters.json").unlink()
    wait_for(lambda: gateway.metric("state_folder_ok") == 0)
    ping()
    (gateway.state / "counters.json.new").rmdir()
    wait_for(lambda: gateway.metric("state_folder_ok") == 1)
    wait_for(lambda: "the state is being saved again" in gateway.log.read_text())


def test_a_replaced_state_folder_is_locked_again(bed, sites):
    gateway, _, ping = sites
    gateway.start()
    ping()
    shutil.move(gateway.state, bed.folder / "old")
    gateway.state.mkdir(exist_ok=True)
    wait_for((gateway.state / "counters.json").exists)
    folder = os.open(gateway.state, os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(folder)
    gateway.process.kill()
    gateway.process.wait()
    gateway.start()
    ping()  # the peer would refuse numbers that start again


def test_sighup_during_the_start_reloads_afterwards(bed, sites):
    gateway, _, _ = sites
    text = gateway.config.read_text()
    gateway.config.unlink()
    os.mkfifo(gateway.config, 0o600)
    with gateway.log.open("w") as log:
        daemon = bed.spawn(BIN / "warpseald", "--config", gateway.config, stderr=log)
    with gateway.config.open("w") as pipe:  # so the daemon is reading its file
        daemon.send_signal(signal.SIGHUP)
        gateway.config.unlink()
        gateway.config.write_text(text)
        pipe.write(text)
    wait_for(lambda: "reloaded:" in gateway.log.read_text() or daemon.poll() is not None)
    assert daemon.poll() is None
