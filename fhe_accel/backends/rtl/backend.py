"""The RTL backend: every transform and every pointwise operation runs on simulated cores."""

import math
from collections.abc import Mapping
from typing import Any

from ...kernels import Array, Kernel
from ..native import Native
from ..report import Usage
from .catalogue import CoreLike
from .device import Memory, Stalls, attach, simulator_named
from .machine import Machine
from .roles import Job
from .timing import timing_of
from .unit import Unit


class Rtl(Machine):
    source = "simulated"

    def __init__(
        self,
        name: str = "rtl",
        *,
        cores: Mapping[str, CoreLike] | None = None,
        memory: Memory | None = None,
        stalls: Stalls | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(cores=cores, memory=memory)
        self.name, self.simulator = name, simulator_named(name)
        self.stalls = stalls or Stalls()
        self._host = Native(threads=threads)

    def run_missing(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        self.host_calls[kernel.name] += 1
        return self._host.run(kernel, operands)

    def execute(self, unit: Unit, job: Job) -> tuple[Array, Usage]:
        with attach(self.simulator, unit, self.memory, self.stalls) as device:
            result = device.run(job)
        items = -(-math.prod(job.shape) // max(unit.degree, unit.lanes))
        busy = (
            min(device.cycles, round(items * timing_of(unit, self.simulator).busy)) if items else 0
        )
        return result, Usage(device.cycles, busy, device.bytes_moved)
