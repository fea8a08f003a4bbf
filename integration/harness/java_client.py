"""Pulsar's official Java client, in one JVM. A pytest plugin with the fixture `java_client`.

A schema is a dict, such as `avro(...)` makes, or the name of a primitive: `"STRING"`, `"INT64"`.
Values are plain JSON: decimals and times as text, bytes as `bytes`, a pair as `[key, value]`,
and a Protobuf message in Protobuf's text format. An Avro union takes its first type that is not
null.
"""

import base64
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pytest

from harness.jobs import Jobs
from harness.paths import SERVICES
from harness.pulsar import Pulsar

Schema = str | Mapping[str, Any]


def record(name: str, /, **types: object) -> dict[str, Any]:
    """An Avro definition. A union that begins with "null" has that as its default."""
    fields = [
        {"name": field, "type": kind}
        | ({"default": None} if isinstance(kind, list) and kind[0] == "null" else {})
        for field, kind in types.items()
    ]
    return {"type": "record", "name": name, "fields": fields}


def avro(name: str, /, **types: object) -> Schema:
    return {"type": "AVRO", "definition": record(name, **types)}


def json_schema(name: str, /, **types: object) -> Schema:
    return {"type": "JSON", "definition": record(name, **types)}


def pair(key: Schema, value: Schema, encoding: str) -> Schema:
    """`encoding` is INLINE or SEPARATED."""
    return {"type": "KEY_VALUE", "key": _whole(key), "value": _whole(value), "encoding": encoding}


def _whole(schema: Schema) -> Mapping[str, Any]:
    return {"type": schema} if isinstance(schema, str) else schema


@dataclass(frozen=True)
class Typed:
    """A message. `raw` bytes are sent under the schema in place of a value, unchecked."""

    value: Any = None
    key: str | None = None
    properties: dict[str, str] | None = None
    event_time: int | None = None
    raw: bytes | None = None


@dataclass(frozen=True)
class Consumed:
    """A message as AUTO_CONSUME gives it. `schema` is a type's name, if the message has one."""

    key: str | None
    properties: dict[str, str]
    data: bytes
    schema: str | None = None
    value: Any = None
    error: str | None = None


class JavaClient(Jobs):
    def __init__(self, pulsar: Pulsar) -> None:
        super().__init__(SERVICES / "pulsar-java-client" / "run", pulsar.service_url)

    def publish(
        self, topic: str, schema: Schema, messages: Iterable[Any], batching: bool = True
    ) -> None:
        """Returns once all are stored. A message is a `Typed`, or only a value."""
        typed = [asdict(it if isinstance(it, Typed) else Typed(it)) for it in messages]
        self.do({"topic": topic, "schema": _whole(schema), "messages": typed, "batching": batching})

    def read(self, topic: str, count: int) -> list[Consumed]:
        """The first messages of a topic."""
        seen = self.do({"topic": topic, "count": count})
        return [Consumed(**it | {"data": base64.b64decode(it["data"] or "")}) for it in seen]


@pytest.fixture(scope="session")
def java_client(pulsar: Pulsar) -> Iterator[JavaClient]:
    with JavaClient(pulsar) as client:
        yield client
