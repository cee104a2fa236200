"""Poseidon, the CKKS accelerator: its compiler, driver and cycle model."""

from dataclasses import asdict, dataclass
from typing import Any

from ...backends.rtl.driven import DrivenUnit
from ..base import Accelerator
from .cores import POSEIDON
from .machine import PoseidonModel, PoseidonRtl

__all__ = ["Poseidon"]


@dataclass(frozen=True, kw_only=True)
class Poseidon(Accelerator):
    """`lanes` words wide, with NTT blocks that fuse `fusion` stages.

    The scratchpad holds `slots` limbs of up to `degree` words. `hfauto=False` takes the
    one-index-a-cycle automorphism in HFAuto's place.
    """

    name = "poseidon"

    lanes: int = 8
    fusion: int = 3
    slots: int = 32
    degree: int = 65536
    hfauto: bool = True

    def __post_init__(self) -> None:
        self.circuit()

    @classmethod
    def paper(cls) -> "Poseidon":
        """512 lanes. Its 8.6 MB hold 32 whole limbs."""
        return cls(lanes=512)

    def circuit(self) -> DrivenUnit:
        return POSEIDON.circuit(**asdict(self))

    def machine(self, backend: str, **options: Any) -> PoseidonRtl:
        return PoseidonRtl(self.circuit(), backend, **options)

    def model(self, **options: Any) -> PoseidonModel:
        return PoseidonModel(self.circuit(), **options)


ACCELERATOR = Poseidon
