"""Our Elasticsearch sink beside Pulsar's, with the same backlog and the same real server."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.cases import JAVA, Bench
from bench.measure import Meter, Result
from harness import Process, unique
from harness.java_instance import JavaElasticsearchSink
from harness.search import Search

SERVER_JVM = "-Xms1g -Xmx1g -XX:TieredStopAtLevel=4"
SETTINGS = {
    "indexName": "orders",
    "bulkEnabled": True,
    "bulkConcurrentRequests": 4,
    # After its default of a second, the Java sink fails a batch, which returns a minute later.
    "connectionRequestTimeoutInMs": 60_000,
}
# Documents are stored and not analyzed, so that the server is the limit as late as can be.
INDEX = {"settings": {"number_of_replicas": 0}, "mappings": {"dynamic": False}}


def index(bench: Bench, side: str) -> Result:
    """Each side has a fresh server, which warms up with it."""
    total = bench.warm_up + bench.records
    with Search({"SEARCH_JAVA_OPTIONS": SERVER_JVM}) as server:
        server.call("PUT", "orders", INDEX)
        # Elasticsearch 8 runs as the child of a launcher.
        [pid] = (it["process"]["id"] for it in server.call("GET", "_nodes")["nodes"].values())

        def arrived() -> int:
            stats = server.call("GET", "orders/_stats/indexing")
            return int(stats["_all"]["primaries"]["indexing"]["index_total"])

        with _sink(bench, side, server.settings(**SETTINGS | bench.tuning[side])) as sink:
            meter = Meter(sink, bench.pulsar.pid, pid, arrived)
            result = meter.between(meter.sample_at(bench.warm_up), meter.sample_at(total))
            meter.expect(total)
            return result


@contextmanager
def _sink(bench: Bench, side: str, settings: dict[str, object]) -> Iterator[Process]:
    if side == JAVA:
        folder = bench.folder / unique(side)
        with JavaElasticsearchSink(folder, bench.pulsar, [bench.backlog], settings) as sink:
            yield sink
    else:
        flags = (
            "--inputs",
            bench.backlog,
            "--subs-position",
            "Earliest",
            "--sink-config",
            settings,
        )
        with bench.ours("sinks", *flags, connector_type="elastic_search") as ours:
            yield ours.host
