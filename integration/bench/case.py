"""What a benchmark case is, and what it aims for."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.measure import Result
from bench.scene import Bench


@dataclass(frozen=True)
class Goal:
    """Relative to the Java peer. A rate also counts when a server is the limit."""

    cpu_share: float
    times_the_rate: float
    peak_mib: int
    least_rate: int = 0


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Bench, str], Result]
    """Runs one side: `bench.warm_up` records unmeasured, then `bench.records`."""
    goal: Goal
    records: int
    warm_up: int | None = None
    """As many as `records`, unless given."""
    has_peer: bool = True
