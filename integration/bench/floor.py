"""The floor: a program that only moves a case's bytes, and does nothing for each record.

It takes them from the case's own topic on the real broker, or sends them to that broker, without
parsing or acknowledging. In place of the target stands a process that gives or takes bytes as fast
as a socket can. Python's own cost is a few microseconds for each 256 KiB.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.measure import Result
from bench.scene import Bench
from bench.usage import Traffic, cpu_seconds
from harness import unique
from harness.raw_client import RawClient, RawProducer

BUFFER = bytearray(256 << 10)
ENTRY = bytes(128 << 10)
ENTRIES_AHEAD = 16
# Batches differ in their framing, so the floor stops just short of the backlog's end.
SHARE_OF_BACKLOG = 0.97


def floor(bench: Bench, each: Traffic) -> Result | None:
    """For a connector that moved these bytes a record. `None` if they were not on sockets."""
    taken, given = each.from_broker + each.from_target, each.to_broker + each.to_target
    if max(taken, given) < 1:
        return None
    records = bench.total * SHARE_OF_BACKLOG
    reads_topic = bench.input_topic is not None and each.from_broker > each.to_broker
    with _input(bench, reads_topic) as source, _output(bench, each) as (write, step):
        began = time.monotonic(), time.thread_time(), cpu_seconds(bench.pulsar.pid)
        left, owed = (each.from_broker if reads_topic else taken) * records, 0.0
        ratio = given * records / left if left else 0
        while left > 0:
            count = source.recv_into(BUFFER)
            if not count:
                raise RuntimeError("the floor's input ended early")
            left, owed = left - count, owed + count * ratio
            while owed >= step:
                write()
                owed -= step
        ended = time.monotonic(), time.thread_time(), cpu_seconds(bench.pulsar.pid)
    seconds, own, broker = (after - before for before, after in zip(began, ended, strict=True))
    return Result(records / seconds, own * 1e6 / records, broker * 1e6 / records, 0, 0, each)


@contextmanager
def _input(bench: Bench, reads_topic: bool) -> Iterator[socket.socket]:
    if not reads_topic or not bench.input_topic:
        with _far_end("give") as connection:
            yield connection
        return
    partitions = bench.pulsar.client.get_topic_partitions(bench.input_topic)
    with RawClient(bench.pulsar, partitions[0]) as client:
        client.subscribe(partitions, unique("floor"))
        yield client.socket


@contextmanager
def _output(bench: Bench, each: Traffic) -> Iterator[tuple[Callable[[], None], int]]:
    """A way to send some bytes, and how many it sends."""
    if each.to_broker < max(each.to_target, 1):
        with _far_end("take") as connection:
            yield lambda: connection.sendall(BUFFER), len(BUFFER)
        return
    with RawProducer(bench.pulsar, bench.namespace.create_topic(unique("floor"))) as producer:
        yield lambda: producer.send_ahead(ENTRY, ENTRIES_AHEAD), len(ENTRY)


@contextmanager
def _far_end(role: str) -> Iterator[socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    loop = {"give": "s.sendall(b)", "take": "s.recv_into(b)"}[role]
    script = f"import socket; s = socket.socket(fileno=0); b = bytearray(1 << 20)\nwhile 1: {loop}"
    with far:
        child = subprocess.Popen([sys.executable, "-c", script], stdin=far.fileno())
    try:
        # Its start is not to be timed.
        time.sleep(0.1)
        yield near
    finally:
        child.kill()
        child.wait()
        near.close()
