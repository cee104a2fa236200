"""Dry runs, and cycles from traces."""

from collections.abc import Callable, Mapping
from typing import Any

from ..accelerators import Accelerator, accelerator_of
from ..backends.report import DEFAULT_CLOCK_MHZ, Report
from ..backends.rtl.catalogue import CoreLike
from ..backends.rtl.device import Memory
from ..backends.rtl.model import Model
from ..backends.tracing import DryRun, Trace
from ..errors import InputError
from ..selection import Run, running_on


def dry_run(program: Callable[..., object], /, *arguments: Any, **keywords: Any) -> Trace:
    """Trace `program(*arguments, **keywords)` on shapes alone, key generation included.

    Kernels and samplers give placeholders, which raise if the program reads them.
    """
    with running_on(DryRun(), trace=True) as run:
        program(*arguments, **keywords)
    return run.trace


def model(
    trace: Trace,
    *,
    accelerator: str | Accelerator | None = None,
    cores: Mapping[str, CoreLike] | None = None,
    memory: Memory | None = None,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    watts: float | None = None,
) -> Report:
    """What `use_backend("rtl", ...)` would report for the traced program, with these options.

    Built-in cores state their latency and issue interval. Any other is simulated to measure them.
    """
    if not isinstance(trace, Trace):
        raise InputError(
            "model needs a trace: from dry_run, or run.trace of use_backend(trace=True)."
        )
    make = Model if accelerator is None else accelerator_of(accelerator)._model
    machine = make(cores=cores, memory=memory)
    machine.replay(trace.calls)
    machine.finish()
    return Run(machine).report(clock_mhz=clock_mhz, watts=watts)
