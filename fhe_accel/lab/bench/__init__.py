"""Our speed against peers, as ratios from one run (docs/performance.md)."""

import gc
import importlib
import pkgutil
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

from ... import progress
from ...backends.native import Native, cpu_paths
from ...errors import InputError
from ...selection import use_backend
from .comparison import Comparison
from .peer import forget_peak, peak_megabytes

#: Each module here lists its own. Those named `*_worker` are programs, run in other processes.
WORKS: dict[str, Callable[[bool], Comparison]] = {
    name: work
    for module in pkgutil.iter_modules(__path__)
    if not module.name.endswith("_worker")
    for name, work in getattr(
        importlib.import_module(f"{__name__}.{module.name}"), "WORKS", {}
    ).items()
}


def run(works: Sequence[str], *, quick: bool = False, path: str | None = None) -> list[Comparison]:
    """`path` forces one of our CPU paths. Each peer uses the best that it has."""
    if unknown := [work for work in works if work not in WORKS]:
        raise InputError(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(WORKS)}.")
    rows = []
    with use_backend(Native(path=path, threads=1)):
        for work in works:
            with progress.task(f"Timing {work}"):
                gc.collect()
                forget_peak()
                rows.append(row := WORKS[work](quick))
                row.our_figures = row.our_figures | peak_megabytes() | row.our_figures
    return rows


def cpu(path: str | None = None) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()}, {path or cpu_paths()[0]} path"


def render(rows: Sequence[Comparison], path: str | None = None) -> str:
    lines = [f"Measured on {cpu(path)}, one thread a side. Medians, and ranges over the rounds."]
    for row in rows:
        lines += ["", *row.lines()]
    return "\n".join(lines) + "\n"
