"""Our Vespa sink beside Vespa's own feed client, with the same puts to the same server."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.cases import JAVA, OURS, Bench, padded_json
from bench.measure import Meter, Result
from harness import SERVICES, Message, Process, unique
from harness.vespa import Vespa

# The server keeps its documents in memory, so ids come round again.
IDS = 50_000
SERVER_JVM = "-Xmx1g -XX:TieredStopAtLevel=4"


def feed(bench: Bench, side: str) -> Result:
    """Each side has a fresh server, which warms up with it."""
    total = bench.warm_up + bench.records
    server = Vespa(bench.folder / unique("vespa"), {"VESPA_JAVA_OPTIONS": SERVER_JVM})
    with server, (_java if side == JAVA else _ours)(bench, server, total) as feeder:
        meter = Meter(feeder, bench.pulsar.pid, server.pid, lambda: int(server.state()["written"]))
        result = meter.between(meter.sample_at(bench.warm_up), meter.sample_at(total))
        meter.expect(total)
        return result


@contextmanager
def _java(bench: Bench, server: Vespa, total: int) -> Iterator[Process]:
    operations = bench.folder / "operations.jsonl"
    with operations.open("wb") as file:
        for number, fields in enumerate(padded_json(total, b"plays", b"title")):
            file.write(b'{"put":"id:bench:music::%d","fields":%s}\n' % (number % IDS, fields))
    command = [SERVICES / "vespa-feed-client" / "run", server.url, operations]
    with Process(command, bench.folder / unique(JAVA)) as client:
        yield client
    operations.unlink()


@contextmanager
def _ours(bench: Bench, server: Vespa, total: int) -> Iterator[Process]:
    topic = bench.namespace.create_topic(unique("music"))
    bench.pulsar.subscribe(topic, "keeps-the-backlog")
    documents = enumerate(padded_json(total, b"plays", b"title"))
    bench.pulsar.publish(topic, (Message(it, str(number % IDS)) for number, it in documents))
    settings = {
        "vespa.endpoint": server.url,
        "vespa.namespace": "bench",
        "vespa.document.type": "music",
    }
    flags = ("--inputs", topic, "--subs-position", "Earliest")
    flags_and_settings = (*flags, "--sink-config", settings | bench.tuning[OURS])
    with bench.ours("sinks", *flags_and_settings, connector_type="vespa") as sink:
        yield sink.host
