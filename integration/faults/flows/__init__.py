"""A flow feeds numbered records to a connector, and gathers what the judge needs."""

import abc
import random
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Protocol

from faults.history import Eviction, Position, Record
from faults.judge import Verdict
from faults.topics import Brokers, Topic
from harness import Connector, Host, Namespace

# Keys come in groups and are never used again, so that an old version that lands last stays.
KEYS_AT_ONCE = 3
VERSIONS = 4
EACH_SECOND = {
    "discoveryTriggererClassName": "org.apache.pulsar.io.batchdiscovery.CronTriggerer",
    "discoveryTriggererConfig": {"__CRON__": "* * * * * ?"},
}


class Target(Protocol):
    """The system on a connector's far side. Each fault lasts as long as its block."""

    def slow(self, delay: float) -> AbstractContextManager[None]: ...

    def down(self) -> AbstractContextManager[None]: ...

    def failing_after_the_work(self) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Site:
    """Where a flow is set up."""

    brokers: Brokers
    namespace: Namespace
    host: Host


@dataclass(frozen=True)
class Evidence:
    """What the faults, not the flow, know."""

    aborted: Collection[Position]
    unfenced: Sequence[tuple[float, float]]


class Flow(ExitStack, abc.ABC):
    """What `start` has started ends when the flow is closed."""

    connectors: Sequence[Connector]
    target: Target

    def __init__(self, site: Site, name: str) -> None:
        super().__init__()
        self.site, self.name = site, name
        self.topic = Topic(site.brokers, site.namespace.topic(name), 2)
        # When each record that must arrive was stored, by its number.
        self.fed: dict[int, float] = {}
        self.evictions: list[Eviction] = []
        self._next = 0

    def feed(self, count: int) -> None:
        numbers = range(self._next, self._next + count)
        self._next += count
        stored = self.store([self.record(number) for number in numbers])
        self.fed |= dict.fromkeys(stored, time.time())

    def record(self, number: int) -> Record:
        group = number // (KEYS_AT_ONCE * VERSIONS)
        key = group * KEYS_AT_ONCE + number % KEYS_AT_ONCE
        return Record(number, str(key), random.Random(number).randbytes(24).hex())

    def add_partition(self) -> None:
        self.topic.grow()

    def acknowledged(self) -> Mapping[int, Position] | None:
        """How far the input is acknowledged, if the namespace's policies may evict from it."""
        return None

    def is_drained(self) -> bool:
        """Whether nothing that has arrived is still to be delivered again."""
        return True

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def store(self, records: Sequence[Record]) -> Collection[int]:
        """Hands records to the flow, and gives the numbers of those that must arrive."""

    @abc.abstractmethod
    def arrivals(self) -> Mapping[int, float]:
        """When each record first reached the flow's end."""

    @abc.abstractmethod
    def update_flags(self, connector: Connector, dice: random.Random) -> Sequence[object]:
        """Flags for `update` that change something harmless."""

    @abc.abstractmethod
    def judge(self, evidence: Evidence) -> Verdict: ...
