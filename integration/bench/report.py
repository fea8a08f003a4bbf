"""The table of results, with each target's verdict."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from bench.case import Goal
from bench.measure import Result
from bench.usage import Traffic

NEAR_THE_FLOOR = 0.8
# A server that takes this much of the machine leaves no connector a way to be much faster.
SATURATED_CORES = 0.9

HEADER = (
    "| Case | CPU: ours | Java | Floor | Share of Java's "
    "| Records/s: ours | Java | Floor | Times Java's | MiB: ours | Java |\n" + "|---" * 11 + "|"
)


@dataclass(frozen=True)
class Row:
    name: str
    goal: Goal
    ours: Result | None
    java: Result | None
    floor: Result | None

    def line(self) -> str:
        sides = (self.ours, self.java, self.floor)
        cells = [
            f"`{self.name}`",
            *(figure(side.cpu) if side else "" for side in sides),
            self._share(),
            *(figure(side.rate) if side else "" for side in sides),
            self._times(),
            self._memory(),
            f"{self.java.peak_mib:,.0f}" if self.java else "",
        ]
        return f"| {' | '.join(cells)} |"

    def _share(self) -> str:
        if not (self.ours and self.java):
            return ""
        share, most = self.ours.cpu / self.java.cpu, self.goal.cpu_share
        return verdict(f"{share:.1%}", share <= most, f"{most:.1%}".replace(".0%", "%"))

    def _times(self) -> str:
        if not self.ours:
            return ""
        if self.ours.rate < self.goal.least_rate:
            return verdict("rate", False, figure(self.goal.least_rate))
        if not self.java:
            return ""
        times, least = self.ours.rate / self.java.rate, self.goal.times_the_rate
        if times < least and (limit := self._limit(self.ours)):
            return f"{times:.1f}, {limit}" if times >= 1 else verdict(f"{times:.2f}", False, "1")
        return verdict(f"{times:.1f}", times >= least, f"{least:g}")

    def _limit(self, ours: Result) -> str | None:
        if self.floor and ours.rate >= NEAR_THE_FLOOR * self.floor.rate:
            return "at the floor"
        is_busy = ours.target_cpu * ours.rate / 1e6 >= SATURATED_CORES
        return "target saturated" if is_busy and ours.target_cpu > 2 * ours.cpu else None

    def _memory(self) -> str:
        if not self.ours:
            return ""
        peak, most = round(self.ours.peak_mib), self.goal.peak_mib
        return verdict(f"{peak}", peak <= most, f"{most}")


@dataclass(frozen=True)
class Reading:
    name: str
    value: str
    goal: str
    met: bool

    def line(self) -> str:
        value = self.value if self.met else f"**{self.value}, missed**"
        return f"| {self.name} | {value} | {self.goal} |"


def verdict(shown: str, met: bool, goal: str) -> str:
    return shown if met else f"**{shown}, missed {goal}**"


def figure(number: float) -> str:
    """Three significant digits."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:.{1 if rounded >= 10 else 2}f}"


@dataclass
class Report:
    """Rows by case, and readings by probe."""

    rows: dict[str, Row] = field(default_factory=dict)
    readings: dict[str, list[Reading]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: Path) -> Self:
        def result(fields: dict[str, Any] | None) -> Result | None:
            return Result(traffic=Traffic(**fields.pop("traffic")), **fields) if fields else None

        report, stored = cls(), json.loads(file.read_text())
        for name, row in stored["rows"].items():
            sides = (result(row[side]) for side in ("ours", "java", "floor"))
            report.rows[name] = Row(name, Goal(**row["goal"]), *sides)
        for name, readings in stored["readings"].items():
            report.readings[name] = [Reading(**reading) for reading in readings]
        return report

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1))

    def in_order(self, names: Sequence[str]) -> list[Row]:
        return [self.rows[name] for name in names if name in self.rows]

    def markdown(self, names: Sequence[str]) -> str:
        rows = [row.line() for row in self.in_order(names)]
        readings = [it.line() for name in names for it in self.readings.get(name, [])]
        tables = ((HEADER, rows), ("| Measure | Result | Target |\n|---|---|---|", readings))
        return "\n\n".join("\n".join([head, *lines]) for head, lines in tables if lines)
