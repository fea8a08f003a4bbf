"""What a connector, the broker and the target spend while records arrive."""

import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field

from bench.usage import Traffic, cpu_seconds, traffic
from harness import Process, Standalone

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.2
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Result:
    """CPU is in seconds per million records."""

    rate: float
    cpu: float
    broker_cpu: float
    target_cpu: float
    peak_mib: float
    traffic: Traffic = field(default_factory=Traffic)
    """For each record."""

    @property
    def busy_cores(self) -> float:
        return (self.cpu + self.broker_cpu + self.target_cpu) * self.rate / 1e6


@dataclass(frozen=True)
class Sample:
    at: float
    arrived: int
    cpu: Sequence[float]


@dataclass(frozen=True)
class Meter:
    """`arrived` counts records at their destination."""

    connector: Process
    broker: Standalone
    target_pid: int
    """The server's process, whose descendants count too; 0 if there is none."""
    arrived: Callable[[], int]

    def sample(self) -> Sample:
        arrived = self.arrived()
        at = time.monotonic()
        pids = (self.connector.pid, self.broker.pid, self.target_pid)
        return Sample(at, arrived, [cpu_seconds(pid) if pid else 0 for pid in pids])

    def measure(self, warm_up: int, total: int) -> Result:
        """From the arrival of `warm_up` records to that of `total`, after which none may come."""
        result = self.between(self.sample_at(warm_up), self.sample_at(total))
        self.expect(total)
        return result

    def sample_at(self, records: int) -> Sample:
        """The first sample in which that many have arrived."""
        first = progress = sample = self.sample()
        while sample.arrived < records:
            if sample.arrived > progress.arrived:
                progress = sample
            if sample.at - progress.at > PATIENCE_SECONDS or not self.connector.running:
                log = self.connector.log[-4000:]
                raise RuntimeError(f"stuck at {sample.arrived} of {records} records\n{log}")
            # Asking costs the servers CPU, so ask often only as the end comes near.
            done = sample.arrived - first.arrived
            seconds_left = done and (records - sample.arrived) * (sample.at - first.at) / done
            time.sleep(min(max(seconds_left / 3, SHORTEST_PAUSE), LONGEST_PAUSE))
            sample = self.sample()
        return sample

    def between(self, first: Sample, last: Sample) -> Result:
        records = last.arrived - first.arrived
        if not records:
            raise RuntimeError("too few records to measure")
        cpu, broker, target = (
            (after - before) * 1e6 / records
            for before, after in zip(first.cpu, last.cpu, strict=True)
        )
        rate = records / (last.at - first.at)
        moved = astuple(traffic(self.connector.pid, self.broker.port))
        each = Traffic(*(count / last.arrived for count in moved))
        return Result(rate, cpu, broker, target, self.connector.peak_rss_mib(), each)

    def expect(self, records: int) -> None:
        """A figure counts only if nothing more arrives."""
        time.sleep(0.3)
        if (arrived := self.arrived()) != records:
            raise RuntimeError(f"{arrived} records arrived in place of {records}")
