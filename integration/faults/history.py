"""What went in and what came out, as plain data for the judge. Times are Unix seconds."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field

# A ledger and an entry. Ledgers are numbered across the cluster, so this names a topic too.
Position = tuple[int, int]


@dataclass(frozen=True)
class Record:
    number: int
    key: str
    note: str

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @staticmethod
    def decode(content: bytes | str) -> "Record | None":
        """Column names may be qualified, and further fields are ignored."""
        try:
            fields = {name.rpartition(".")[2]: value for name, value in json.loads(content).items()}
            return Record(int(fields["number"]), str(fields["key"]), str(fields["note"]))
        except (AttributeError, KeyError, TypeError, ValueError):
            return None


@dataclass(frozen=True)
class Message:
    partition: int
    position: Position
    index: int
    key: str
    value: bytes
    properties: Mapping[str, str] = field(default_factory=dict)
    published: float = 0

    @property
    def id(self) -> tuple[int, int, int]:
        return (*self.position, self.index)

    def __str__(self) -> str:
        return f"{':'.join(map(str, self.id))} on partition {self.partition} ({self.value[:40]!r})"


@dataclass(frozen=True)
class Write:
    """One version of a document. `record` is None if it holds none."""

    record: Record | None
    applied: float = 0


@dataclass(frozen=True)
class Eviction:
    """A spell in which the user's own policy let the broker drop unacknowledged messages."""

    # For each partition, how far the sink had acknowledged before the spell began.
    acknowledged: Mapping[int, Position]
    published_before: float

    def covers(self, message: Message) -> bool:
        pending = message.position > self.acknowledged.get(message.partition, (-1, -1))
        return pending and message.published < self.published_before


@dataclass(frozen=True)
class SourceHistory:
    # By number.
    stored: Sequence[Record]
    # The topic at the end, each partition in its order.
    published: Sequence[Message]
    # What a reader received while the faults went on.
    glimpsed: Sequence[Message] = ()
    # Entries whose transactions did not commit.
    aborted: Collection[Position] = ()
    # How often partitions were added.
    growths: int = 0


@dataclass(frozen=True)
class SinkHistory:
    # The input topic at the end, each partition in its order. A message without a record is bad.
    published: Sequence[Message]
    # Every version of every document, by key.
    writes: Mapping[str, Sequence[Write]]
    # What the dead-letter topic's subscription holds at the end.
    letters: Sequence[Message] = ()
    glimpsed: Sequence[Message] = ()
    aborted: Collection[Position] = ()
    evictions: Sequence[Eviction] = ()
    # The spans in which a write that a killed or frozen host had begun could still land.
    unfenced: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class TableHistory:
    # What the first table was given: what the second must take, and what it must refuse.
    good: Sequence[Record]
    bad: Sequence[Record]
    # The second table at the end.
    rows: Sequence[Record]
    letters: Sequence[Message] = ()
    glimpsed: Sequence[Message] = ()
    aborted: Collection[Position] = ()
