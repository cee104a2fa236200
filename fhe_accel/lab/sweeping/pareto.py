"""Area against time, with the points that nothing beats on both."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InputError
from .grid import FIGURES, PROVENANCE

_LABELS = {
    "lut": "LUTs (Yosys)",
    "ff": "flip-flops (Yosys)",
    "dsp": "DSPs (Yosys)",
    "bram": "BRAMs (Yosys)",
}
_LABELS |= {
    "cycles": "cycles a result or transform (simulated)",
    "workload_ms": "workload, ms (modelled)",
}


def front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    best: list[tuple[float, float]] = []
    for point in sorted(set(points)):
        if not best or point[1] < best[-1][1]:
            best.append(point)
    return best


def pareto_plot(table: Any, *, x: str = "lut", y: str | None = None, axes: Any = None) -> Any:
    """Plot a sweep's correct points, where less is better on both axes.

    Returns the matplotlib axes.
    """
    rows: list[Mapping[str, Any]] = (
        table.to_dict("records") if hasattr(table, "to_dict") else list(table)
    )
    rows = [
        {name: value for name, value in row.items() if value is not None and value == value}
        for row in rows
    ]
    y = y or ("workload_ms" if any("workload_ms" in row for row in rows) else "cycles")
    if not (rows := [row for row in rows if row.get("correct") and x in row and y in row]):
        raise InputError(
            f"No correct point of this sweep has both {x} and {y}, so there is nothing to plot."
        )
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
    settings = [
        name
        for name in dict.fromkeys(name for row in rows for name in row)
        if name not in ("core", *FIGURES, *PROVENANCE)
    ]
    for core in dict.fromkeys(row["core"] for row in rows):
        own = [row for row in rows if row["core"] == core]
        varied = [name for name in settings if len({row.get(name) for row in own}) > 1]
        axes.scatter([row[x] for row in own], [row[y] for row in own], label=core, zorder=3)
        for row in own:
            label = ", ".join(
                f"{name}={row[name]}".removesuffix(".0") for name in varied if name in row
            )
            axes.annotate(
                label,
                (row[x], row[y]),
                xytext=(0, 6),
                ha="center",
                textcoords="offset points",
                fontsize=7,
                parse_math=False,
            )
    axes.step(
        *zip(*front([(row[x], row[y]) for row in rows]), strict=True),
        where="post",
        color="grey",
        label="Pareto front",
    )
    axes.set(xlabel=_LABELS.get(x, x), ylabel=_LABELS.get(y, y))
    axes.margins(0.2, 0.1)
    axes.legend()
    return axes
