"""Runs the chosen cases, and prints their figures beside the project's targets."""

import argparse
import sys
import tempfile
import traceback
from fnmatch import fnmatch
from pathlib import Path

from bench import report
from bench.case import Case
from bench.cases import all_cases
from bench.floor import floor
from bench.measure import Result
from bench.report import Row, figure
from bench.scene import JAVA, OURS, Bench, start_broker

FLOOR = "floor"
SIDES = (OURS, JAVA, FLOOR)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", default=["*"], metavar="PATTERN", help="such as 'marklogic/*'")
    add("--list", action="store_true", help="name the cases, and run none")
    add("--sides", nargs="+", choices=SIDES, default=SIDES)
    add("--scale", type=float, default=1, help="times each case's usual number of records")
    add("--results", type=Path, help="a JSON file to add the results to, and to report whole")
    for flag, side in ("--set", OURS), ("--set-java", JAVA):
        meaning = f"a connector setting for {side}, such as dmsdkThreadCount=8"
        add(flag, action="append", default=[], type=setting, metavar="KEY=VALUE", help=meaning)
    return parser.parse_args()


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def run(bench: Bench, case: Case, sides: list[str], scale: float) -> Row:
    bench.records = max(round(case.records * scale), 1)
    bench.warm_up = round((case.records if case.warm_up is None else case.warm_up) * scale)
    ours = told(case, OURS, case.run(bench, OURS)) if OURS in sides else None
    java = told(case, JAVA, case.run(bench, JAVA)) if JAVA in sides and case.has_peer else None
    least = told(case, FLOOR, floor(bench, ours.traffic)) if ours and FLOOR in sides else None
    return Row(case.name, case.goal, ours, java, least)


def told(case: Case, side: str, result: Result | None) -> Result | None:
    if result:
        print(
            f"{case.name:<32} {side:<10} {figure(result.rate):>10}/s  CPU {figure(result.cpu):>6}"
            f"  broker {figure(result.broker_cpu):>6}  target {figure(result.target_cpu):>6}"
            f"  {result.busy_cores:.1f} cores  {result.peak_mib:.0f} MiB",
            file=sys.stderr,
        )
    return result


def main() -> None:
    chosen = arguments()
    known = all_cases()
    cases = [it for it in known if any(fnmatch(it.name, pattern) for pattern in chosen.cases)]
    if chosen.list:
        print(*(case.name for case in cases), sep="\n")
        return
    kept = report.load(chosen.results) if chosen.results and chosen.results.exists() else []
    rows = {row.name: row for row in kept}
    failed = []
    with tempfile.TemporaryDirectory() as name, start_broker(Path(name, "pulsar")) as pulsar:
        # Servers that refuse to run as root keep their data in here too.
        Path(name).chmod(0o755)
        bench = Bench(Path(name), pulsar, {OURS: dict(chosen.set), JAVA: dict(chosen.set_java)})
        for case in cases:
            try:
                rows[case.name] = run(bench, case, chosen.sides, chosen.scale)
            except Exception:
                traceback.print_exc()
                failed.append(case.name)
            if chosen.results:
                report.save(list(rows.values()), chosen.results)
            bench.end_case()
    ordered = [rows[case.name] for case in known if case.name in rows]
    print(report.HEADER, *(row.line() for row in ordered), sep="\n")
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
