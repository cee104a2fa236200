"""`fhe-accel sweep`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import files, progress
from ..backends.report import DEFAULT_CLOCK_MHZ
from ..errors import InputError
from .options import Format, Json, Output, grid, style_of
from .streams import deliver, say

Axis = list[str] | None


def sweep(
    cores: Annotated[list[str], Argument(metavar="CORE...", help="Names, or file.py:NAME.")],
    settings: Annotated[
        Axis, Option("-p", "--parameter", metavar="NAME=A,B", help="A hardware parameter's values.")
    ] = None,
    scheme: Annotated[
        Axis, Option("-s", "--scheme", metavar="NAME=A,B", help="A BFV parameter's values.")
    ] = None,
    workload: Annotated[
        str | None, Option(help="bfv-multiply, bfv-rotate, psi or file.py:FUNCTION.")
    ] = None,
    synth: Annotated[bool, Option(help="Synthesise each point.")] = True,
    route: Annotated[bool, Option("--route", help="Also route each point for an ECP5.")] = False,
    clock_mhz: Annotated[
        float, Option(help="The clock for a workload's time.")
    ] = DEFAULT_CLOCK_MHZ,
    seed: Annotated[int, Option(help="Chooses the test cases.")] = 0,
    processes: Annotated[int | None, Option(help="Local processes. By default, one a CPU.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    style: Format = None,
    as_json: Json = False,
    output: Output = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the Pareto plot: .png, .svg or .pdf.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Show how to cite and repeat each row.")
    ] = False,
) -> None:
    """Verify, time and synthesise a grid of cores and parameters.

    A failed point is recorded in its row. It exits with 1 only if every point failed.
    """
    from ..lab.rendering import render
    from ..lab.sweeping.grid import PROVENANCE, sweep_rows

    style = style_of(style, as_json, output)
    if plot is not None:
        files.check_writable(plot)
        if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not synth:
            raise InputError(
                "--plot needs a .png, .svg or .pdf file, and the area that --no-synth skips."
            )
    with progress.bars():
        rows, columns = sweep_rows(
            cores,
            grid(settings),
            scheme=grid(scheme),
            workload=workload,
            synth=synth,
            route=route,
            clock_mhz=clock_mhz,
            seed=seed,
            processes=processes,
            scheduler=scheduler,
        )
    if style not in ("csv", "json") and not explain:
        columns = [name for name in columns if name not in PROVENANCE]
    deliver(render(rows, columns, style), output)
    failed = sum(bool(row.get("error")) for row in rows)
    say(
        f"{len(rows)} points, {failed} failed. Area is Yosys's for UltraScale+, not Vivado's. "
        "Cycles are simulated, and noise and workloads are modelled."
    )
    if failed == len(rows):
        raise typer.Exit(1)
    if plot is not None:
        from matplotlib.figure import Figure

        from ..lab import pareto_plot
        from ..lab.reproduction.views import image_bytes

        axes = pareto_plot(rows, axes=Figure(figsize=(7, 4.5), layout="constrained").subplots())
        files.write_bytes(plot, image_bytes(axes.figure, plot.suffix[1:].lower()))
