"""Wang et al.'s accelerator for FHEW and the lookup PSI (docs/fhew.md)."""

from dataclasses import dataclass
from typing import Any, Self

from ...backends.rtl.design import to_rtlil, to_verilog
from ...backends.rtl.driven import DrivenUnit
from ...errors import ParameterError
from ...hdl.fhew.common import MAX_DEGREE, MAX_WIDTH, MIN_DEGREE
from ...hdl.fhew.shell import Shell
from ...kernels.gadget import Gadget
from ..base import Accelerator
from .cores import TOP
from .machine import FhewMachine, FhewModel

__all__ = ["Fhew"]


@dataclass(frozen=True, kw_only=True)
class Fhew(Accelerator):
    """`inverses` INTT modules and `accumulators` in flight, around a pipelined NTT.

    `symmetric` puts iterative modules in that NTT's place (Section 4.4). Words have `width` bits,
    and N is `degree` or half of it. Left as None, those two follow the operands. Each of
    several `chains` has all of that, and they share the memory port.
    """

    name = "fhew"

    width: int | None = None
    degree: int | None = None
    inverses: int = 4
    accumulators: int = 12
    symmetric: bool = False
    chains: int = 1

    def __post_init__(self) -> None:
        self._circuit(MAX_WIDTH, MAX_DEGREE)

    @classmethod
    def paper(cls, *, symmetric: bool = False) -> Self:
        return cls(width=MAX_WIDTH, degree=MAX_DEGREE, symmetric=symmetric)

    @classmethod
    def tuned(cls) -> Self:
        """Two 27-bit chains in place of the paper's one of 54 bits, for the 128-bit sets alone.

        On those, the paper's multipliers use a quarter of their area, and its memory half its bits.
        """
        return cls(width=27, degree=1024, accumulators=6, chains=2)

    def _circuit(self, width: int, degree: int) -> DrivenUnit:
        return TOP.circuit(
            width=width if self.width is None else self.width,
            degree=degree if self.degree is None else self.degree,
            inverses=self.inverses,
            accumulators=self.accumulators,
            symmetric=self.symmetric,
            chains=self.chains,
        )

    def circuit(self, gadget: Gadget, degree: int) -> DrivenUnit:
        """The top level that runs this ring. It raises if there is none."""
        bits = gadget.basis.product.bit_length()
        built = MAX_DEGREE if degree >= MAX_DEGREE // 2 else max(MIN_DEGREE, degree)
        circuit = self._circuit(32 if bits <= 32 else MAX_WIDTH, built)
        sizes = circuit.component.sizes
        is_one_prime = len(gadget.basis) == 1 and not gadget.is_torus
        if not (
            is_one_prime and bits <= sizes.width and sizes.min_degree <= degree <= sizes.degree
        ):
            ring = "a power of two" if gadget.is_torus else f"{len(gadget.basis)} prime(s)"
            raise ParameterError(
                f"This fhew accelerator takes one prime of up to {sizes.width} bits and a degree "
                f"from {sizes.min_degree} to {sizes.degree}. The ring has {ring} of {bits} bits in "
                f"all, and degree {degree}. For the lookup PSI, use the preset paper-lut."
            )
        return circuit

    def axi_verilog(self) -> str:
        """The module `fhew_shell`, whose instructions and status go over AXI-Lite.

        `hdl.fhew.shell.Shell` has its registers. Open sizes are the paper's.
        """
        if self.chains > 1:
            raise ParameterError(f"The AXI shell has one chain, not {self.chains}.")
        shell = Shell(self._circuit(MAX_WIDTH, MAX_DEGREE).component.engine)
        return to_verilog("fhew_shell", to_rtlil("fhew_shell", shell))

    def machine(self, backend: str, **options: Any) -> FhewMachine:
        return FhewMachine(self.circuit, backend, **options)

    def model(self, **options: Any) -> FhewModel:
        return FhewModel(self.circuit, **options)


ACCELERATOR = Fhew
