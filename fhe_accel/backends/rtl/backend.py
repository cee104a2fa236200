"""The RTL backend: every transform and every pointwise operation runs on simulated cores."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from ... import hdl
from ...errors import InputError
from ...kernels import Array, Backend, Basis, Kernel
from ..native import Native
from ..usage import Usage
from . import drivers
from .cocotb import Icarus, Verilator
from .cxxrtl import Cxxrtl
from .design import Design
from .device import Device, Memory, Stalls, attach
from .simulator import Simulator

SIMULATORS: dict[str, type[Simulator]] = {
    "rtl": Cxxrtl,
    "rtl:icarus": Icarus,
    "rtl:verilator": Verilator,
}
CORES = {"modadd": hdl.ModAdd, "modmul": hdl.ModMul, "ntt": hdl.Ntt}
LANES = 8


@lru_cache(maxsize=64)
def _elaborate(name: str, make: Callable[..., Any], **parameters: int) -> tuple[Any, Design]:
    core = make(**parameters)
    return core, Design.of(name, core)


class Rtl(Backend):
    """One adder, one multiplier and one NTT, used one at a time, with memory between them."""

    def __init__(
        self,
        name: str = "rtl",
        *,
        cores: Mapping[str, Callable[..., Any]] | None = None,
        memory: Memory | None = None,
        stalls: Stalls | None = None,
        threads: int | None = None,
    ) -> None:
        if unknown := set(cores or ()) - set(CORES):
            raise InputError(f"There is no core {min(unknown)!r}. Choose from {', '.join(CORES)}.")
        self.name = name
        self.simulator = SIMULATORS[name]
        self.simulator.require()
        self.cores = {**CORES, **(cores or {})}
        self.memory, self.stalls = memory or Memory(), stalls or Stalls()
        self.usage: dict[tuple[str, str], Usage] = {}
        self.host_calls: Counter[str] = Counter()
        self._host = Native(threads=threads)
        self._lock = threading.RLock()
        self._kernel = ""

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        with self._lock:
            self._kernel = kernel.name
            return super().run(kernel, operands)

    def run_missing(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        self.host_calls[kernel.name] += 1
        return self._host.run(kernel, operands)

    @contextmanager
    def _unit(self, name: str, **parameters: int) -> Iterator[tuple[Device, Any]]:
        core, design = _elaborate(name, self.cores[name], **parameters)
        patience = 8 * core.latency + 10_000
        with attach(self.simulator, design, self.memory, self.stalls, patience) as device:
            yield device, core
        key = self._kernel, name
        used = Usage(cycles=device.cycles, bytes_moved=device.bytes_moved)
        self.usage[key] = self.usage.get(key, Usage()) + used

    def _transform(self, basis: Basis, x: Array, inverse: bool) -> Array:
        degree, width = x.shape[-1], 8 * basis.dtype.itemsize
        butterflies = min(LANES, max(1, degree // 32))
        with self._unit("ntt", degree=degree, width=width, butterflies=butterflies) as unit:
            limbs = [
                drivers.transform(*unit, q, x[..., i, :], inverse) for i, q in enumerate(basis)
            ]
        return np.stack(limbs, axis=-2, dtype=basis.dtype)

    def ntt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, inverse=False)

    def intt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, inverse=True)

    def _pointwise(
        self, name: str, word: np.dtype[Any], q: int, a: Any, b: Any, **modes: int
    ) -> Array:
        with self._unit(name, width=8 * word.itemsize, lanes=LANES) as (device, core):
            settings = {**core.settings(q), **modes}
            return drivers.pointwise(
                device, core, settings, np.asarray(a, word), np.asarray(b, word)
            )

    def _add(self, basis: Basis, a: Array, b: Array, subtract: int) -> Array:
        limbs = [
            self._pointwise("modadd", basis.dtype, q, a[..., i, :], b[..., i, :], subtract=subtract)
            for i, q in enumerate(basis)
        ]
        return np.stack(limbs, axis=-2)

    def add(self, basis: Basis, a: Array, b: Array) -> Array:
        return self._add(basis, a, b, subtract=0)

    def subtract(self, basis: Basis, a: Array, b: Array) -> Array:
        return self._add(basis, a, b, subtract=1)

    def _dot(
        self, word: np.dtype[Any], q: int, terms: Iterable[tuple[Any, Any]], offset: int = 0
    ) -> Array:
        """offset + sum(a b) mod q, with each product and each sum made by a core."""

        def add(a: Any, b: Any) -> Array:
            return self._pointwise("modadd", word, q, a, b, subtract=0)

        total = reduce(add, (self._pointwise("modmul", word, q, a, b) for a, b in terms))
        return add(total, offset) if offset else total

    def multiply(self, basis: Basis, a: Array, b: Array) -> Array:
        return self.multiply_accumulate(basis, a[..., None, :, :], b[..., None, :, :])

    def multiply_accumulate(self, basis: Basis, a: Array, b: Array) -> Array:
        a, b = (np.moveaxis(operand, -3, 0) for operand in np.broadcast_arrays(a, b))
        limbs = [
            self._dot(basis.dtype, q, zip(a[..., i, :], b[..., i, :], strict=True))
            for i, q in enumerate(basis)
        ]
        return np.stack(limbs, axis=-2)

    def scale(
        self, basis: Basis, x: Array, factors: Sequence[int], offsets: Sequence[int]
    ) -> Array:
        limbs = [
            self._dot(basis.dtype, q, [(x[..., i, :], factors[i])], offsets[i])
            for i, q in enumerate(basis)
        ]
        return np.stack(limbs, axis=-2)

    def combine(
        self,
        source: Basis,
        target: Basis,
        x: Array,
        matrix: Sequence[Sequence[int]],
        offsets: Sequence[int],
    ) -> Array:
        word = np.promote_types(source.dtype, target.dtype)
        limbs = [
            self._dot(word, p, zip(np.moveaxis(x, -2, 0), row, strict=True), offset)
            for p, row, offset in zip(target, matrix, offsets, strict=True)
        ]
        return np.stack(limbs, axis=-2, dtype=target.dtype)
