"""`fhe-accel cores`, `emit`, `verify` and `synth`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import progress
from .options import CoreName, Json, Settings, parameters
from .streams import deliver

DEFAULT_WAVES = "failure.vcd"


def cores(
    names: Annotated[
        list[str] | None, Argument(metavar="[CORE]...", help="By default, all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the cores, with their default parameters."""
    from .. import lab
    from ..lab.rendering import render

    entries = lab.cores(*names or ())
    if not as_json:
        entries = [
            {**entry, "parameters": " ".join(f"{k}={v}" for k, v in entry["parameters"].items())}
            for entry in entries
        ]
    deliver(render(entries, ["name", "role", "parameters"], "json" if as_json else "table"))


def emit(
    core: CoreName,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ],
    settings: Settings = None,
    axi: Annotated[bool, Option("--axi", help="Add an AXI4-Stream and AXI4-Lite wrapper.")] = False,
) -> None:
    """Write a core's Verilog, data sheet and test vectors."""
    from .. import lab

    with progress.bars():
        paths = lab.emit(core, parameters(settings), output=output, axi=axi)
    deliver("".join(f"{path}\n" for path in paths))


def verify(
    core: CoreName,
    settings: Settings = None,
    backend: Annotated[str, Option(help="rtl, rtl:icarus or rtl:verilator.")] = "rtl",
    verilog: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Your own Verilog, with the core's ports.")
    ] = None,
    top: Annotated[str | None, Option(help="Its top module, if that is ambiguous.")] = None,
    examples: Annotated[int | None, Option(help="Cases to run: 200, or 25 on Icarus.")] = None,
    seed: Annotated[int, Option(help="Chooses the cases.")] = 0,
    waves: Annotated[
        Path | None, Option(metavar="[FILE]", help=f"A VCD of the failing case: {DEFAULT_WAVES}.")
    ] = None,
    patience: Annotated[
        int | None, Option(help="Cycles without a beat that count as a hang.")
    ] = None,
) -> None:
    """Property-test a core against its reference kernel."""
    from .. import lab

    with progress.bars():
        verdict = lab.verify(
            core,
            parameters(settings),
            backend=backend,
            verilog=verilog,
            top=top,
            examples=examples,
            seed=seed,
            waves=waves,
            patience=patience,
        )
    deliver(f"{verdict}\n")
    if not verdict:
        raise typer.Exit(1)


def with_default_waves(arguments: list[str]) -> list[str]:
    """Typer has no option whose value is optional, so a bare --waves gets its file here."""
    following = [*arguments[1:], "-"]
    return [
        f"--waves={DEFAULT_WAVES}" if word == "--waves" and after.startswith("-") else word
        for word, after in zip(arguments, following, strict=False)
    ]


def synth(
    core: CoreName,
    settings: Settings = None,
    route: Annotated[
        bool | None, Option(help="Route for an ECP5. By default, if nextpnr is installed.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Synthesise a core with Yosys for UltraScale+."""
    from .. import lab

    with progress.bars():
        area = lab.synth(core, parameters(settings), route=route)
    deliver((json.dumps(area.as_dict(), indent=2) if as_json else repr(area)) + "\n")
