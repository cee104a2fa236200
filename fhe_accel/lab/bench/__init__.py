"""Our speed against peers, as ratios from one run (docs/performance.md)."""

import platform
from collections.abc import Sequence
from pathlib import Path

from ... import progress
from ...backends.native import cpu_paths
from ...errors import InputError
from ...selection import use_backend
from . import lattice, psi
from .comparison import Comparison

WORKS = {"ntt": lattice.ntt, "bfv": lattice.multiply, "psi": psi.online}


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
