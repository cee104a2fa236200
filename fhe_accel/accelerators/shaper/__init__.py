"""SHAPER: Paillier and secret sharing on a statically scheduled VLIW machine."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from types import MappingProxyType
from typing import Any

from ...backends.rtl.driven import DrivenCircuit
from ...backends.rtl.simulation import Memory, Stalls, attach, simulator_named
from ...kernels import Array
from ..base import Accelerator
from ..host.link import RtlLink
from . import cores
from .assembler import assemble
from .driver import Outcome, execute
from .lowering import ShaperLowering
from .scheduler import Schedule, schedule

__all__ = ["Shaper"]


@dataclass(frozen=True, kw_only=True)
class Shaper(Accelerator):
    """SHAPER, an accelerator for Paillier encryption and secret sharing.

    `paper()` is for 3072-bit keys. `tuned()` fills more of the same FPGA: it has twice the
    engines, and a window of six bits, whose table is 2.8 times as large.

    Args:
        width: The bits of a key. Without it, each key gets a machine of its own size.
        engines: Wide modular multipliers, which the paper calls MM engines.
        integer_engines: 64-bit units for shares.
        radix: The bits of an operand that an MM engine takes in one round.
        window: The bits of an encryption's exponent that one table entry covers.

    Raises:
        ParameterError: If a size is impossible.

    >>> Shaper.paper().engines, Shaper.paper(engines=7).engines
    (14, 7)
    """

    name = "shaper"
    lowering = ShaperLowering
    paper_clock_mhz = 285.0
    _paper = MappingProxyType({"width": 3072, "engines": 14, "integer_engines": 32})
    _tuned = MappingProxyType({"engines": 28, "window": 6})

    width: int | None = None
    engines: int = 1
    integer_engines: int = 2
    radix: int = 72
    window: int = 4

    def _circuit(self, width: int | None = None, *_: Any) -> DrivenCircuit:
        """The top level, at `width` unless this configuration fixes its own."""
        chosen = {**asdict(self), "width": width if self.width is None else self.width}
        return cores.TOP._circuit(**{k: v for k, v in chosen.items() if v is not None})

    def _schedule(self, source: str) -> Schedule:
        return schedule(assemble(source), self.top().sizes)

    def assemble(self, source: str) -> str:
        """The listing of a program's `source`, with a line for each bundle of instructions."""
        return repr(self._schedule(source))

    def run(self, source: str, inputs: Mapping[str, Array], *, backend: str = "rtl") -> Outcome:
        """Run a program on the RTL. docs/shaper.md has the assembly language.

        Args:
            source: The program's text.
            inputs: The content of each of its host buffers by name, as 64-bit words.
            backend: "rtl", "rtl:icarus" or "rtl:verilator".

        Returns:
            Those `buffers` afterwards, the `cycles`, and the Paillier unit's own `ahe_cycles`.
        """
        plan = self._schedule(source)
        with attach(simulator_named(backend), self._circuit(), Memory(), Stalls()) as simulation:
            return execute(RtlLink.to(simulation), plan, inputs)
