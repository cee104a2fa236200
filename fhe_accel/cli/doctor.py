"""`fhe-accel doctor`."""

from typing import Annotated

import typer

from .. import progress
from .streams import deliver


def doctor(
    run: Annotated[
        bool, typer.Option("--run", help="Also try each backend on a small product.")
    ] = False,
) -> None:
    """Say which backends work here, and how to get the others.

    Exits with 1 if a default backend (reference, native, rtl) does not work, or if any fails --run.
    """
    from ..lab.diagnosis import diagnose

    with progress.bars():
        findings = diagnose(run=run)
    for name, state, detail in findings:
        deliver(f"{name:<15}{state:<9}" + f"\n{'':<24}".join(detail.splitlines()) + "\n")
    if any(finding.is_fault for finding in findings):
        raise typer.Exit(1)
