"""Pulsar's own Java instance runtime, running the connectors in `services/java-instance`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.paths import SERVICES
from harness.ports import free_port
from harness.process import Process
from harness.pulsar import Pulsar

ANY_SCHEMA = "org.apache.pulsar.client.api.schema.GenericObject"


class JavaInstance(Process):
    # The first start also fetches jars and compiles.
    start_timeout = 600

    def __init__(self, folder: Path, pulsar: Pulsar, topic: str, **details: object) -> None:
        command = [SERVICES / "java-instance" / "start", folder, free_port(2)]
        super().__init__(command, folder, {"PULSAR_SERVICE_URL": pulsar.service_url})
        self.pulsar, self.topic = pulsar, topic
        tenant, namespace, _ = topic.removeprefix("persistent://").split("/")
        common = {
            "tenant": tenant,
            "namespace": namespace,
            "name": "peer",
            "className": "org.apache.pulsar.functions.api.utils.IdentityFunction",
            "parallelism": 1,
            "autoAck": True,
        }
        (folder / "details.json").write_text(json.dumps(common | details))

    def built_from(self, sources: Path, main_class: str) -> Self:
        """Runs the connector in a folder with a `pom.xml` and Java sources."""
        self.env |= {"CONNECTOR_FOLDER": str(sources), "CONNECTOR_CLASS": main_class}
        return self

    def _consumes(self, subscription: str) -> bool:
        subscriptions = self.pulsar.stats(self.topic)["subscriptions"]
        return bool(subscriptions.get(subscription, {}).get("consumers"))


class JavaSink(JavaInstance):
    """A `WriteBatcher` sink on a subscription, which starts at the earliest message if it is new.

    It knows the address, a digest login, batch size, thread count, collections, the URI's prefix
    and suffix, the id strategies with one JSON Pointer, and `mlSimpleSSL`. SIGTERM makes it write
    what it holds.
    """

    def __init__(
        self,
        folder: Path,
        pulsar: Pulsar,
        topic: str,
        subscription: str,
        settings: Mapping[str, object],
        guarantee: str = "EFFECTIVELY_ONCE",
        decodes: bool = False,
    ) -> None:
        value_type = {"typeClassName": ANY_SCHEMA if decodes else "[B"}
        super().__init__(
            folder,
            pulsar,
            topic,
            componentType="SINK",
            processingGuarantees=guarantee,
            sink=_connector("WriteBatcherSink", settings) | value_type,
            source={
                **value_type,
                "subscriptionName": subscription,
                "subscriptionType": "FAILOVER" if guarantee == "EFFECTIVELY_ONCE" else "SHARED",
                "subscriptionPosition": "EARLIEST",
                "inputSpecs": {topic: {"receiverQueueSize": {"value": 10_000}}},
            },
        )
        self.subscription = subscription

    def ready(self) -> bool:
        return self._consumes(self.subscription)


class JavaRecordSink(JavaInstance):
    """A sink of any schema, from the earliest messages on a subscription named as its folder is."""

    def __init__(
        self,
        folder: Path,
        pulsar: Pulsar,
        topics: Sequence[str],
        settings: Mapping[str, object],
        sink_class: str,
    ) -> None:
        any_schema = {"typeClassName": ANY_SCHEMA}
        super().__init__(
            folder,
            pulsar,
            topics[0],
            componentType="SINK",
            processingGuarantees="ATLEAST_ONCE",
            sink=any_schema | {"className": sink_class, "configs": json.dumps(settings)},
            source={
                **any_schema,
                "subscriptionName": folder.name,
                "subscriptionType": "SHARED",
                "subscriptionPosition": "EARLIEST",
                "inputSpecs": {it: {"receiverQueueSize": {"value": 10_000}} for it in topics},
            },
        )

    def ready(self) -> bool:
        return self._consumes(self.folder.name)


class JavaElasticsearchSink(JavaRecordSink):
    """Pulsar's own sink."""

    def __init__(
        self, folder: Path, pulsar: Pulsar, topics: Sequence[str], settings: Mapping[str, object]
    ) -> None:
        sink_class = "org.apache.pulsar.io.elasticsearch.ElasticSearchSink"
        super().__init__(folder, pulsar, topics, settings, sink_class)
        self.env["CONNECTOR_ARTIFACT"] = "org.apache.pulsar:pulsar-io-elastic-search:4.0.8"


class JavaSource(JavaInstance):
    """A `QueryBatcher` source that exports a serialized query's matches when triggered."""

    def __init__(
        self,
        folder: Path,
        pulsar: Pulsar,
        topic: str,
        settings: Mapping[str, object],
        name: str = "QueryBatcherSource",
    ) -> None:
        super().__init__(
            folder,
            pulsar,
            topic,
            componentType="SOURCE",
            processingGuarantees="ATLEAST_ONCE",
            source=_connector(name, settings),
            sink={
                "typeClassName": "[B",
                "topic": topic,
                "producerSpec": {"compressionType": "LZ4"},
            },
        )

    def ready(self) -> bool:
        return bool(self.pulsar.stats(self.topic)["publishers"])

    def trigger(self) -> None:
        (self.folder / "trigger").touch()


def _connector(name: str, settings: Mapping[str, object]) -> dict[str, str]:
    configs = {"dmsdkBatchSize": 1000, "dmsdkThreadCount": 8, **settings}
    return {"className": f"peer.{name}", "typeClassName": "[B", "configs": json.dumps(configs)}
