"""The workloads. Each side gets the same input, target and settings but for its own tuning."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from bench.measure import Meter, Result
from harness import Connector, Host, Namespace, Process, Standalone, unique, wait_until
from harness.java_instance import JavaSink, JavaSource
from harness.marklogic import StandIn

OURS, JAVA = "ml-pulsar", "java"
RECORD_BYTES = 1024
CRAWL_DELAY_MS = 500

SINK_SETTINGS = {
    "mlConnectionType": "GATEWAY",
    "mlDocumentFormat": "JSON",
    "mlDocumentCollections": "orders,bench,pulsar",
    "mlDocumentURIPrefix": "/orders/",
    "mlDocumentURISuffix": ".json",
}
SOURCE_SETTINGS = {
    "mlConnectionType": "GATEWAY",
    "dmsdkSourceQuery": json.dumps({"ctsquery": {"collectionQuery": {"uris": ["orders"]}}}),
    "dmsdkIsSourceQuerySerialized": "true",
}


@dataclass
class Bench:
    folder: Path
    pulsar: Standalone
    records: int
    warm_up: int
    tuning: dict[str, dict[str, object]]
    """Connector settings of each side."""

    def sink(self, side: str, tuning: dict[str, object] | None = None) -> Result:
        total = self.warm_up + self.records
        with StandIn("--counting") as target, self._sink(side, target, tuning) as sink:
            meter = self._meter(sink, target, lambda: int(target.counters()["documents"]))
            result = meter.between(meter.sample_at(self.warm_up), meter.sample_at(total))
            meter.expect(total)
            return result

    def sink_like_original(self, side: str) -> Result:
        """The same, but the Java side builds its requests as pulsar-io-marklogic does."""
        java = {"likeOriginal": True, **self.tuning[JAVA]}
        return self.sink(side, java if side == JAVA else None)

    def crawl(self, seconds: int) -> list[float]:
        """Our resident MiB, second by second, while the target is slow; last comes the peak."""
        target = StandIn("--counting", f"--delay-ms={CRAWL_DELAY_MS}")
        with target, self._sink(OURS, target) as host:
            wait_until(lambda: target.counters()["documents"], "the first write")
            resident = []
            for _ in range(seconds):
                time.sleep(1)
                resident.append(host.rss_mib())
            if target.counters()["documents"] >= self.warm_up + self.records:
                raise RuntimeError("the backlog ran out: use more records or fewer seconds")
            return [*resident, host.peak_rss_mib()]

    def source(self, side: str) -> Result:
        topic = self.namespace.create_topic(unique("export"))
        with StandIn("--counting") as target:
            target.generate(self.records, "orders", RECORD_BYTES)
            with self._source(side, target, topic) as (source, run_again):
                meter = self._meter(source, target, lambda: self._published(topic))
                first = meter.sample_at(self.records)
                run_again()
                result = meter.between(first, meter.sample_at(2 * self.records))
                meter.expect(2 * self.records)
                return result

    @cached_property
    def namespace(self) -> Namespace:
        return self.pulsar.namespace()

    @cached_property
    def backlog(self) -> str:
        topic = self.namespace.create_topic("orders")
        self.pulsar.subscribe(topic, "keeps-the-backlog")
        self.pulsar.publish(topic, padded_json(self.warm_up + self.records))
        return topic

    def _published(self, topic: str) -> int:
        return int(self.pulsar.admin("GET", f"{topic}/stats")["msgInCounter"])

    def _meter(self, connector: Process, target: StandIn, arrived: Callable[[], int]) -> Meter:
        return Meter(connector, self.pulsar.pid, target.process.pid, arrived)

    @contextmanager
    def _sink(
        self, side: str, target: StandIn, tuning: dict[str, object] | None = None
    ) -> Iterator[Process]:
        settings = target.settings(**SINK_SETTINGS | (tuning or self.tuning[side]))
        if side == JAVA:
            folder = self.folder / unique(side)
            with JavaSink(folder, self.pulsar, self.backlog, folder.name, settings) as sink:
                yield sink
        else:
            flags = ("--inputs", self.backlog, "--subs-position", "Earliest")
            with self.ours("sinks", *flags, "--sink-config", settings) as ours:
                yield ours.host

    @contextmanager
    def _source(
        self, side: str, target: StandIn, topic: str
    ) -> Iterator[tuple[Process, Callable[[], object]]]:
        """A source in its first run, and the way to start another."""
        settings = target.settings(**SOURCE_SETTINGS | self.tuning[side])
        if side == JAVA:
            with JavaSource(self.folder / unique(side), self.pulsar, topic, settings) as source:
                source.trigger()
                yield source, source.trigger
        else:
            flags = ("--destination-topic-name", topic, "--source-config", settings)
            with self.ours("sources", *flags) as ours:
                yield ours.host, lambda: ours("trigger")

    @contextmanager
    def ours(
        self, kind: Literal["sinks", "sources"], *flags: object, connector_type: str = "marklogic"
    ) -> Iterator[Connector]:
        name = unique(OURS)
        with Host(self.folder / name, self.pulsar, f"public/{name}") as host:
            connector = Connector(host, kind, self.namespace, name)
            connector.create(*flags, guarantee="EFFECTIVELY_ONCE", connector_type=connector_type)
            yield connector


def padded_json(count: int, counter: bytes = b"id", padding: bytes = b"note") -> Iterator[bytes]:
    text = random.Random(1).randbytes(1 << 16).hex().encode()
    for number in range(count):
        head = b'{"%s":%d,"%s":"' % (counter, number, padding)
        start = number * 31 % (len(text) - RECORD_BYTES)
        yield head + text[start : start + RECORD_BYTES - len(head) - 2] + b'"}'
