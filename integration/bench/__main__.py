"""Runs the chosen cases, and prints their figures beside the project's targets."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import elasticsearch, vespa
from bench.cases import CRAWL_DELAY_MS, JAVA, OURS, RECORD_BYTES, Bench
from bench.measure import Result
from harness import Standalone

CASES = ("sink", "sink-original", "crawl", "source", "vespa", "elasticsearch")
FLAT_MIB = 2

# A broker that is not the bottleneck sooner than it must be: the optimizing compiler, reading
# ahead, and each entry written once.
BROKER_JVM = "-XX:TieredStopAtLevel=4 -XX:MaxDirectMemorySize=3g"
BROKER_SETTINGS = {
    "journalWriteData": False,
    "ledgerStorageClass": "org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
    "dbStorage_writeCacheMaxSizeMb": 512,
    "dbStorage_readAheadCacheMaxSizeMb": 256,
    "dbStorage_readAheadCacheBatchSize": 100,
}


@dataclass(frozen=True)
class Goal:
    times_the_rate: int
    peak_mib: int
    cpu_share: float = 0.1


GOALS = {
    "sink": Goal(3, 32),
    "sink-original": Goal(3, 32),
    "source": Goal(2, 48),
    "vespa": Goal(1, 48, 1 / 3),
    "elasticsearch": Goal(1, 48),
}
RUNS: dict[str, Callable[[Bench, str], Result]] = {
    "sink": Bench.sink,
    "sink-original": Bench.sink_like_original,
    "source": Bench.source,
    "vespa": vespa.feed,
    "elasticsearch": elasticsearch.index,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=CASES)
    add("--sides", nargs="+", choices=(OURS, JAVA), default=(OURS, JAVA))
    add("--records", type=int, default=1_000_000, help="to measure (default: %(default)s)")
    add("--warm-up", type=int, help="records for a sink before that (default: as many)")
    add("--crawl-seconds", type=int, default=20, help="(default: %(default)s)")
    for flag, side in ("--set", OURS), ("--set-java", JAVA):
        meaning = f"a connector setting for {side}, such as dmsdkThreadCount=8"
        add(flag, action="append", default=[], type=setting, metavar="KEY=VALUE", help=meaning)
    return parser.parse_args()


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def verdict(what: str, figure: str, goal: str, met: bool) -> None:
    print(f"  {what:<10} {figure:<22} target: {goal:<22} {'met' if met else 'MISSED'}")


def memory_verdict(peak_mib: float, goal: Goal) -> None:
    most = goal.peak_mib
    verdict("memory", f"{peak_mib:.1f} MiB at peak", f"at most {most} MiB", peak_mib <= most)


def compare(bench: Bench, case: str, sides: list[str]) -> None:
    print(f"\n{case}: {bench.records:,} records of {RECORD_BYTES} bytes, CPU in s per million")
    row = "  {:<10} {:>10} {:>8} {:>9} {:>11} {:>11} {:>11}".format
    print(row("", "records/s", "CPU", "peak MiB", "broker CPU", "target CPU", "cores busy"))
    results: dict[str, Result] = {}
    for side in sides:
        result = results[side] = RUNS[case](bench, side)
        figures = (
            *(f"{result.rate:,.0f}", f"{result.cpu:.2f}", f"{result.peak_mib:.1f}"),
            *(f"{result.broker_cpu:.2f}", f"{result.target_cpu:.2f}"),
            f"{result.busy_cores:.1f} of {len(os.sched_getaffinity(0))}",
        )
        print(row(side, *figures), flush=True)

    goal, ours, java = GOALS[case], results.get(OURS), results.get(JAVA)
    if ours and java:
        share, times = ours.cpu / java.cpu, ours.rate / java.rate
        most = goal.cpu_share
        verdict("CPU", f"{share:.1%} of Java's", f"at most {most:.0%}", share <= most)
        least = goal.times_the_rate
        verdict("rate", f"{times:.1f} times Java's", f"at least {least} times", times >= least)
    if ours:
        memory_verdict(ours.peak_mib, goal)


def crawl(bench: Bench, seconds: int) -> None:
    backlog = (bench.warm_up + bench.records) * RECORD_BYTES / 1e9
    print(f"\ncrawl: {CRAWL_DELAY_MS} ms a request, behind a backlog of {backlog:.1f} GB")
    *resident, peak = bench.crawl(seconds)
    print("  resident MiB each second:", *(f"{mib:.0f}" for mib in resident))
    half = len(resident) // 2
    growth = max(resident[half:]) - max(resident[:half])
    verdict("growth", f"{growth:+.1f} MiB", f"at most {FLAT_MIB} MiB", growth <= FLAT_MIB)
    memory_verdict(peak, GOALS["sink"])


def main() -> None:
    chosen = arguments()
    warm_up = chosen.records if chosen.warm_up is None else chosen.warm_up
    tuning = {OURS: dict(chosen.set), JAVA: dict(chosen.set_java)}
    with (
        tempfile.TemporaryDirectory() as folder,
        Standalone(
            Path(folder, "pulsar"), BROKER_SETTINGS, {"PULSAR_JAVA_OPTIONS": BROKER_JVM}
        ) as pulsar,
    ):
        bench = Bench(Path(folder), pulsar, chosen.records, warm_up, tuning)
        for case in chosen.cases:
            if case != "crawl":
                compare(bench, case, chosen.sides)
            elif OURS in chosen.sides:
                crawl(bench, max(chosen.crawl_seconds, 2))


if __name__ == "__main__":
    main()
