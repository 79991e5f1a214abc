"""Runs warpseald for a benchmark."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

BIN = Path(os.environ.get("WARPSEAL_BIN", Path(__file__).resolve().parents[2] / "build/bin"))


def static_sa(spi: int) -> str:
    """For aes128gcm16."""
    return f'{{ spi = {spi}; key = "{os.urandom(20).hex()}"; }}'


@contextlib.contextmanager
def running_daemon(config: Path, prefix: Sequence[str] = ()) -> Iterator[int]:
    """Gives its process ID once it is ready."""
    log = config.with_suffix(".log")
    command = [*prefix, str(BIN / "warpseald"), "--config", str(config)]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as daemon:
        try:
            while "ready:" not in log.read_text():
                if daemon.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.01)
            yield daemon.pid
        finally:
            daemon.terminate()
