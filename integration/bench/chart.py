"""One chart of all cases: CPU, rate and memory, each beside Java's and the floor."""

from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from bench.measure import Result
from bench.report import Row

PANELS: dict[str, Callable[[Result], float]] = {
    "CPU-seconds per million (less is better)": lambda result: result.cpu,
    "Records a second (more is better)": lambda result: result.rate,
    "Peak MiB (less is better)": lambda result: result.peak_mib,
}
INCHES_A_ROW = 0.19


def draw(rows: Sequence[Row], file: Path) -> None:
    if not rows:
        return
    # Text stays text, and ids repeat, so that the file is small and its changes are too.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 8}):
        chart = Figure(figsize=(11, 1.2 + INCHES_A_ROW * len(rows)), layout="constrained")
        panels = chart.subplots(1, len(PANELS), sharey=True, width_ratios=(3, 3, 2))
        for axes, (title, value) in zip(panels, PANELS.items(), strict=True):
            axes.set_title(title)
            _plot(axes, rows, value)
        panels[0].set_yticks(range(len(rows)), [row.name for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        chart.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        chart.savefig(file, metadata={"Date": None, "Creator": None})


def _plot(axes: Axes, rows: Sequence[Row], value: Callable[[Result], float]) -> None:
    for place, row in enumerate(rows):
        if row.ours and row.java:
            axes.hlines(place, value(row.ours), value(row.java), colors="#c9ced6", zorder=1)
    for label, results, marker, colour in (
        ("ml-pulsar", [row.ours for row in rows], "o", "#0b63ce"),
        ("Java", [row.java for row in rows], "s", "#d9730d"),
        ("floor", [row.floor for row in rows], "|", "#222222"),
    ):
        points = {place: value(it) for place, it in enumerate(results) if it and value(it)}
        axes.scatter(list(points.values()), list(points), 22, colour, marker=marker, label=label)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x < 1 else EngFormatter(sep="")(x))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(length=0, labeltop=True)
    axes.grid(axis="x", color="#e8eaee")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
