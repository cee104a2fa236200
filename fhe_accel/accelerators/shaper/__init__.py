"""SHAPER: Paillier and secret sharing on a statically scheduled VLIW machine."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from ...backends.rtl.device import Memory, Stalls, attach, simulator_named
from ...backends.rtl.driven import DrivenUnit
from ...kernels import Array
from ..base import Accelerator
from . import cores
from .assembler import assemble
from .driver import Outcome, execute
from .machine import ShaperModel, ShaperRtl
from .scheduler import Schedule, schedule

__all__ = ["Shaper"]

#: The paper's clock on a VU13P.
CLOCK_MHZ = 285.0


@dataclass(frozen=True, kw_only=True)
class Shaper(Accelerator):
    """So many MM `engines` and `integer_engines`, for keys of `width` bits.

    Without a `width`, each key gets a machine of its own size. `radix` is the bits of an engine's
    round, and `window` those of an encryption exponent that one table entry covers.
    """

    name = "shaper"

    width: int | None = None
    engines: int = 1
    integer_engines: int = 2
    radix: int = 72
    window: int = 4

    def __post_init__(self) -> None:
        self.circuit()

    @classmethod
    def paper(cls, width: int | None = 3072) -> Self:
        return cls(width=width, engines=14, integer_engines=32)

    @classmethod
    def tuned(cls, width: int | None = 3072) -> Self:
        """The paper's engines with a window of six bits, whose table is 2.8 times as large."""
        return replace(cls.paper(width), window=6)

    def circuit(self, width: int | None = None) -> DrivenUnit:
        """The top level, at `width` unless this configuration fixes its own."""
        chosen = {**asdict(self), "width": width if self.width is None else self.width}
        return cores.TOP.circuit(**{k: v for k, v in chosen.items() if v is not None})

    def machine(self, backend: str, **options: Any) -> ShaperRtl:
        return ShaperRtl(self.circuit, backend, **options)

    def model(self, **options: Any) -> ShaperModel:
        return ShaperModel(self.circuit, **options)

    def assemble(self, source: str) -> Schedule:
        """Allocate a program's memory, and pack its instructions into bundles."""
        return schedule(assemble(source), self.circuit().component.sizes)

    def run(self, source: str, inputs: Mapping[str, Array], *, backend: str = "rtl") -> Outcome:
        """Run a program with its host buffers filled from `inputs`, as 64-bit words."""
        plan = self.assemble(source)
        with attach(simulator_named(backend), self.circuit(), Memory(), Stalls()) as device:
            return execute(device, plan, inputs)


ACCELERATOR = Shaper
