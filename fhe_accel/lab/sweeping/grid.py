"""From a grid to points, and from their results to rows."""

import itertools
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ... import progress as tasks
from ...accelerators import ACCELERATORS
from ...backends.native import cpu_count
from ...backends.report import DEFAULT_CLOCK_MHZ, positive
from ...backends.rtl.catalogue import CoreLike, resolve
from ...backends.rtl.core import Core
from ...backends.rtl.device import Memory
from ...backends.rtl.outside import VerilogCore
from ...backends.rtl.roles import ROLES
from ...errors import ParameterError
from ...numbers import integer
from ..provenance import tool_versions
from . import executors
from .point import MEMORY_PARAMETERS, SCHEME_PARAMETERS, Point, memory_of
from .workloads import Workload, resolve_workload

Grid = Mapping[str, Any] | None

MAX_POINTS = 10_000
FIGURES = [
    "correct",
    "lut",
    "ff",
    "dsp",
    "bram",
    "depth",
    "ecp5_mhz",
    "latency",
    "interval",
    "cycles",
]
FIGURES += [
    "noise_budget",
    "products",
    "security_margin",
    "workload_cycles",
    "workload_ms",
    "note",
    "error",
]
PROVENANCE = ["function", "sources", "clock_mhz", "seed", "tools", "command"]
_SOURCES = "area measured; latency, interval and cycles simulated; noise and workload modelled"


def _axes(grid: Grid, allowed: Iterable[str], kind: str) -> dict[str, list[Any]]:
    axes, allowed = {}, list(dict.fromkeys(allowed))
    for name, values in (grid or {}).items():
        if name not in allowed:
            raise ParameterError(
                f"There is no {kind} parameter {name!r}. Choose from {', '.join(allowed)}."
            )
        listed = (
            [values]
            if isinstance(values, str) or not isinstance(values, Iterable)
            else list(values)
        )
        if not listed:
            raise ParameterError(f"The parameter {name} has no values.")
        axes[name] = [value.item() if hasattr(value, "item") else value for value in listed]
    return axes


def _product(axes: Mapping[str, list[Any]], names: Iterable[str]) -> list[dict[str, Any]]:
    chosen = [name for name in axes if name in names]
    combinations = itertools.islice(
        itertools.product(*(axes[name] for name in chosen)), MAX_POINTS + 1
    )
    return [dict(zip(chosen, values, strict=True)) for values in combinations]


def _command(core: CoreLike, point: Point, workload: str | Workload | None) -> str | None:
    """The command that repeats a point, unless its core or workload exists only in Python."""
    if not isinstance(core, str) or not isinstance(workload, str | None):
        return None
    words = ["fhe-accel", "sweep", core]
    for flag, settings in (("-p", {**point.parameters, **point.memory}), ("-s", point.scheme)):
        words += [word for name, value in settings.items() for word in (flag, f"{name}={value}")]
    words += ["--workload", workload] if workload else []
    words += ["--no-synth"] * (not point.synth) + ["--route"] * point.route
    return shlex.join([*words, "--clock-mhz", f"{point.clock_mhz:g}", "--seed", str(point.seed)])


def _portable(core: Core) -> Core:
    return core._frozen() if isinstance(core, VerilogCore) else core


def sweep_rows(
    cores: CoreLike | Sequence[CoreLike],
    parameters: Grid = None,
    *,
    scheme: Grid = None,
    workload: str | Workload | None = None,
    synth: bool = True,
    route: bool = False,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    seed: int = 0,
    processes: int | None = None,
    scheduler: str | None = None,
) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows in the grid's order, and their columns."""
    given: list[Any] = list(cores) if isinstance(cores, list | tuple) else [cores]
    resolved = [_portable(resolve(core)) for core in given]
    own = list(dict.fromkeys(name for core in resolved for name in core.parameters))
    hardware = _axes(parameters, [*own, *MEMORY_PARAMETERS], "core")
    memories = _product(hardware, MEMORY_PARAMETERS)
    if {memory_of(memory) for memory in memories} != {Memory()} and not workload:
        raise ParameterError("Only a workload feels the memory's parameters, so give one.")
    for core in resolved if workload else ():
        if core.role not in ROLES and core.name not in ACCELERATORS:
            raise ParameterError(
                f"A workload runs on an adder, a multiplier, an NTT or a paper's top level, and "
                f"{core.name} is none of those."
            )
    schemes = _product(_axes(scheme, SCHEME_PARAMETERS, "scheme"), SCHEME_PARAMETERS)
    shared: dict[str, Any] = {"synth": synth, "route": route, "seed": integer("seed", seed)}
    shared |= {
        "clock_mhz": positive("clock_mhz", clock_mhz),
        "workload": workload and resolve_workload(workload),
    }
    points: list[Point] = []
    rows: list[dict[str, Any]] = []
    for name, core in zip(given, resolved, strict=True):
        grid = _product(hardware, core.parameters), memories, schemes
        for values, memory, settings in itertools.product(*grid):
            if len(points) == MAX_POINTS:
                raise ParameterError(f"A sweep has at most {MAX_POINTS:,} points.")
            points.append(
                Point(core=core, parameters=values, memory=memory, scheme=settings, **shared)
            )
            row = {"core": core.name, **core.parameters, **values, **memory}
            row |= {f"scheme_{key}": value for key, value in settings.items()}
            row |= {
                "function": "fhe_accel.lab.sweep",
                "sources": _SOURCES,
                "tools": tool_versions(),
            }
            rows.append(
                row
                | {
                    "clock_mhz": clock_mhz,
                    "seed": seed,
                    "command": _command(name, points[-1], workload),
                }
            )
    if not points:
        raise ParameterError("A sweep needs at least one core.")

    processes = cpu_count() if processes is None else integer("processes", processes, 1, 1024)
    results = (
        executors.on_dask(points, scheduler)
        if scheduler
        else executors.on_processes(points, processes)
    )
    with tasks.task(f"Sweeping {len(points)} points", len(points)) as advance:
        for number, figures in results:
            rows[number] |= figures
            advance(1)
    varied = [name for name in hardware if name in MEMORY_PARAMETERS] + [
        f"scheme_{key}" for key in schemes[0]
    ]
    figures_found = [
        name
        for name in FIGURES
        if name in ("correct", "error") or any(row.get(name) is not None for row in rows)
    ]
    return rows, ["core", *own, *varied, *figures_found, *PROVENANCE]


def sweep(
    cores: CoreLike | Sequence[CoreLike],
    parameters: Grid = None,
    /,
    *,
    scheme: Grid = None,
    workload: str | Workload | None = None,
    synth: bool = True,
    route: bool = False,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    seed: int = 0,
    processes: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **more: Any,
) -> Any:
    """Verify, time and synthesise every point of a grid. Returns a pandas data frame.

    `parameters` maps the cores' parameters, `bytes_per_cycle` and `memory_latency` to lists of
    values, or give those as keywords. `scheme` maps BFV's. A `workload` adds its modelled time at
    `clock_mhz`.

    `synth=False` skips synthesis, and `route=True` adds nextpnr. Points run on `processes` local
    processes, or on the Dask cluster at `scheduler`. A failed point has its cause under "error".
    Finished steps are cached, so an interrupted sweep resumes.
    """
    import pandas

    with tasks.bars(progress):
        rows, columns = sweep_rows(
            cores,
            {**(parameters or {}), **more},
            scheme=scheme,
            workload=workload,
            synth=synth,
            route=route,
            clock_mhz=clock_mhz,
            seed=seed,
            processes=processes,
            scheduler=scheduler,
        )
    return pandas.DataFrame(rows, columns=columns)
