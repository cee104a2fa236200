"""Programs whose end-to-end time a sweep can add. Each takes the point's BFV parameters."""

import inspect
from collections.abc import Callable
from typing import Any

from ...backends.rtl.catalogue import load_name
from ...backends.tracing import Trace
from ...errors import InputError
from ...protocols import psi
from ...schemes import bfv
from ...selection import use_backend

Workload = Callable[..., object]
#: The parameters of a workload, in a sweep that varies none.
DEFAULT_SCHEME = "n4096"


def _bfv_multiply(parameters: bfv.Parameters) -> Callable[[], object]:
    x, y = map(bfv.keygen(parameters, seed=0).public.encrypt, (2, 3))
    return lambda: x * y


def _bfv_rotate(parameters: bfv.Parameters) -> Callable[[], object]:
    x = bfv.keygen(parameters, seed=0, rotations=[1]).public.encrypt(2)
    return lambda: x.rotate(1)


def _psi(parameters: bfv.Parameters) -> None:
    psi.intersect(range(1000), range(950, 1050), preset=parameters, seed=0)


WORKLOADS: dict[str, Workload] = {
    "bfv-multiply": _bfv_multiply,
    "bfv-rotate": _bfv_rotate,
    "psi": _psi,
}


def resolve_workload(workload: str | Workload) -> Workload:
    found: Any = workload
    if isinstance(workload, str):
        found = load_name(workload) if ".py" in workload else WORKLOADS.get(workload)
    if not callable(found):
        raise InputError(
            f"There is no workload {workload!r}. Choose from {', '.join(WORKLOADS)}, or "
            "file.py:FUNCTION."
        )
    function: Workload = found
    return function


def takes_scheme(workload: Workload) -> bool:
    return bool(inspect.signature(workload).parameters)


def trace_workload(workload: Workload, parameters: bfv.Parameters | None) -> Trace:
    """Run it natively.

    If it returns a function, that was its set-up, and the function is the work.
    """
    with use_backend("native", trace=True) as run:
        work = workload(parameters) if takes_scheme(workload) else workload()
        if callable(work):
            run.trace.calls.clear()
            work()
    return run.trace
