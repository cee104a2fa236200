"""Choosing a backend by name, and the record of a run on it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from .backends.native import MAX_THREADS, Native, cpu_paths
from .backends.usage import Report
from .errors import InputError
from .kernels import Backend, activate
from .numbers import integer

if TYPE_CHECKING:
    from .backends.rtl.device import Memory

RTL_BACKENDS = ("rtl", "rtl:icarus", "rtl:verilator")

Backend.default = cache(Native)


def backend_names() -> list[str]:
    """Every name that `use_backend` takes on this CPU."""
    return ["reference", "native", *(f"native:{path}" for path in cpu_paths()), *RTL_BACKENDS]


class Run:
    """What happened inside a `use_backend` block. It is up to date at any time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def backend(self) -> str:
        return self._backend.name

    def report(self) -> Report:
        """The cycles by kernel and unit. A software backend has none."""
        return Report(
            backend=self.backend,
            usage=dict(getattr(self._backend, "usage", {})),
            host_calls=dict(getattr(self._backend, "host_calls", {})),
        )

    @property
    def cycles(self) -> int:
        """Simulated clock cycles, transfers included."""
        return self.report().cycles

    @property
    def host_kernels(self) -> list[str]:
        """The kernels of an RTL run that have no core, and so ran in software."""
        return sorted(self.report().host_calls)

    def __repr__(self) -> str:
        return f"<run on {self.backend}: {self.cycles:,} cycles>"


def _make(name: str, threads: int | None, hardware: dict[str, Any]) -> Backend:
    if name not in backend_names():
        raise InputError(
            f"There is no backend {name!r} here. Choose from {', '.join(backend_names())}."
        )
    if threads is not None:
        integer("threads", threads, 1, MAX_THREADS)
    # Numba and Amaranth load slowly, so each is imported only by the backend that needs it.
    if name in RTL_BACKENDS:
        from .backends.rtl.backend import Rtl

        return Rtl(name, threads=threads, **hardware)
    if given := [option for option, value in hardware.items() if value]:
        raise InputError(f"The option {given[0]} needs an RTL backend, and {name} is not one.")
    if name == "reference":
        from .backends.reference import Reference

        return Reference()
    return Native(path=name.partition(":")[2] or None, threads=threads)


@contextmanager
def use_backend(
    backend: str | Backend = "native",
    *,
    check: bool = False,
    threads: int | None = None,
    cores: Mapping[str, Callable[..., Any]] | None = None,
    memory: "Memory | None" = None,
) -> Iterator[Run]:
    """Run the block's kernels on a backend. Every backend gives the same bits.

    `backend` is one of `backend_names()`, or a `Backend` of your own. With `check`, each kernel
    also runs on the reference, and the first difference raises `LockstepError`. `threads` limits
    the native code. On RTL, `cores` replaces cores by name, and `memory` sets what feeds them.

    The choice holds in the current thread or task. Give another thread a copy of the context
    (`contextvars.copy_context().run`), or it uses the default backend.
    """
    hardware = {"cores": cores, "memory": memory}
    if not isinstance(backend, Backend):
        backend = _make(backend, threads, hardware)
    elif threads or any(hardware.values()):
        raise InputError(
            "threads, cores and memory go with a backend's name, not with an instance."
        )
    active = backend
    if check:
        from .backends.lockstep import Lockstep

        active = Lockstep(backend)
    with activate(active):
        yield Run(backend)
