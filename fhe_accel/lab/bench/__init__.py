"""Our speed against peers, as ratios from one run (docs/performance.md)."""

import importlib
import pkgutil
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

from ... import progress
from ...backends.native import cpu_paths
from ...errors import InputError
from ...selection import use_backend
from .comparison import Comparison

#: Each module here lists its own. Those named `*_worker` are programs, run in other processes.
WORKS: dict[str, Callable[[bool], Comparison]] = {
    name: work
    for module in pkgutil.iter_modules(__path__)
    if not module.name.endswith("_worker")
    for name, work in getattr(
        importlib.import_module(f"{__name__}.{module.name}"), "WORKS", {}
    ).items()
}


def run(works: Sequence[str], *, quick: bool = False) -> list[Comparison]:
    if unknown := [work for work in works if work not in WORKS]:
        raise InputError(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(WORKS)}.")
    rows = []
    with use_backend("native", threads=1):
        for work in works:
            with progress.task(f"Timing {work}"):
                rows.append(WORKS[work](quick))
    return rows


def cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()}, {cpu_paths()[0]} path"


def render(rows: Sequence[Comparison]) -> str:
    lines = [f"Measured on one thread each: {cpu()}. Medians; the range is over the rounds."]
    for row in rows:
        lines += ["", *row.lines()]
    return "\n".join(lines) + "\n"
