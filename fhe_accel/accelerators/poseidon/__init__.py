"""Poseidon, the CKKS accelerator: its compiler, driver and cycle model."""

from dataclasses import asdict, dataclass
from typing import Any

from ...backends.rtl.driven import DrivenUnit
from ...numbers import integer
from ..base import Accelerator
from .cores import POSEIDON
from .machine import PoseidonModel, PoseidonRtl

__all__ = ["Poseidon"]


@dataclass(frozen=True, kw_only=True)
class Poseidon(Accelerator):
    """`lanes` words wide, with NTT blocks that fuse `fusion` stages: by default 3, if they fit.

    The scratchpad holds `slots` limbs of up to `degree` words. `hfauto=False` takes the
    one-index-a-cycle automorphism in HFAuto's place. The NTT has one or two twiddle `tables`.
    """

    name = "poseidon"

    lanes: int = 4
    fusion: int | None = None
    slots: int = 32
    degree: int = 65536
    hfauto: bool = True
    tables: int = 1

    def __post_init__(self) -> None:
        self.circuit()

    @classmethod
    def paper(cls) -> "Poseidon":
        """512 lanes. Its 8.6 MB hold 32 whole limbs."""
        return cls(lanes=512, fusion=3)

    @classmethod
    def tuned(cls) -> "Poseidon":
        """The paper's operators with twice the slots and tables, so they seldom wait for HBM."""
        return cls(lanes=512, fusion=3, slots=64, tables=2)

    def circuit(self) -> DrivenUnit:
        widest = integer("lanes", self.lanes, 2).bit_length() - 1
        fusion = min(3, widest) if self.fusion is None else self.fusion
        return POSEIDON.circuit(**{**asdict(self), "fusion": fusion})

    def machine(self, backend: str, **options: Any) -> PoseidonRtl:
        return PoseidonRtl(self.circuit(), backend, **options)

    def model(self, **options: Any) -> PoseidonModel:
        return PoseidonModel(self.circuit(), **options)


ACCELERATOR = Poseidon
