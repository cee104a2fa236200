"""Counting a protocol's operations at the paper's scale, where real arithmetic would take hours."""

import math
from collections import Counter
from typing import Any

import numpy as np

from fhe_accel.accelerators.shaper import Shaper
from fhe_accel.kernels import Array, Backend, Kernel
from fhe_accel.kernels.placeholder import placeholder
from fhe_accel.selection import Run


class Counting(Backend):
    """Gives zeros for every kernel, and adds up what `accelerator`'s cycle model charges for it.

    A dry run would not do, since the parties read their shares. But no step branches on one, so the
    calls and the messages' sizes are those of a real run.
    """

    name = "counting"

    def __init__(self, accelerator: Shaper) -> None:
        self.cycles_by_kernel: Counter[str] = Counter()
        #: The items of each Paillier kernel, by its name and its exponents' bits.
        self.items: Counter[tuple[str, int]] = Counter()
        self._accelerator = accelerator
        self._known: dict[Any, tuple[tuple[int, ...], int]] = {}

    @property
    def cycles(self) -> int:
        return self.cycles_by_kernel.total()

    def seconds(self) -> float:
        return self.cycles / Shaper.paper_clock_mhz / 1e6

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        form = kernel.name, *(getattr(x, "shape", x) for x in operands)
        if form not in self._known:
            model = self._accelerator._model()
            shapes = (placeholder(x, np.uint64) if isinstance(x, tuple) else x for x in form[1:])
            self._known[form] = model.run(kernel, tuple(shapes)).shape, Run(model).cycles
        shape, cycles = self._known[form]
        self.cycles_by_kernel[kernel.name] += cycles
        if not kernel.name.startswith("share"):
            gives_pairs = kernel.name.startswith("paillier") and "decrypt" not in kernel.name
            bits = operands[-1] if isinstance(operands[-1], int) else 0
            self.items[kernel.name, bits] += math.prod(shape[: -1 - gives_pairs])
        return np.zeros(shape, np.uint64)
