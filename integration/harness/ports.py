"""Loopback ports that no other test run on this machine will pick."""

import fcntl
import itertools
import os
import random
import socket
import threading
from pathlib import Path

# Below the kernel's range for outgoing connections, so a port stays free across a restart.
FIRST, END = 20_000, 32_000

# Byte N of this file stands for port N, and its lock lasts as long as this process.
# It is not under TMPDIR, which differs from run to run.
_claims = Path(f"/tmp/ml-pulsar-ports-{os.getuid()}").open("a")  # noqa: SIM115
_candidates = itertools.count(random.SystemRandom().randrange(END - FIRST))
_choosing = threading.Lock()


def free_port(count: int = 1) -> int:
    """The first of `count` consecutive free ports."""
    with _choosing:
        run = 0
        for candidate in itertools.islice(_candidates, END - FIRST):
            port = FIRST + candidate % (END - FIRST)
            if port == FIRST:
                run = 0
            run = run + 1 if _claim(port) else 0
            if run == count:
                return port - count + 1
    raise RuntimeError(f"no {count} free ports from {FIRST} to {END}")


def _claim(port: int) -> bool:
    try:
        fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
