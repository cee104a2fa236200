"""Ohba et al.'s accelerator for TFHE in an NVMe drive (docs/papers/nvme_tfhe.md)."""

from dataclasses import dataclass
from typing import Any, Self

from ...backends.rtl.driven import DrivenUnit
from ...errors import ParameterError
from ..base import Accelerator
from .cores import TOP
from .machine import NvmeTfheMachine, NvmeTfheModel

__all__ = ["NvmeTfhe"]


@dataclass(frozen=True, kw_only=True)
class NvmeTfhe(Accelerator):
    """Two halves of `butterflies` each, for N up to `degree` and samples up to `words` words.

    N is at least four times `butterflies`. With `overlapped`, a CMux's pointwise work and key
    transfers run beside its transforms, and not between them. That is a setting of the same
    hardware. The default is a quarter of the paper's width, which is quicker to build.
    """

    name = "nvme_tfhe"

    butterflies: int = 4
    degree: int = 16384
    words: int = 2048
    overlapped: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.overlapped, bool):
            raise ParameterError(f"overlapped must be True or False, not {self.overlapped!r}.")
        self.circuit()

    @classmethod
    def paper(cls) -> Self:
        return cls(butterflies=16, overlapped=False)

    @classmethod
    def tuned(cls) -> Self:
        """The multipliers and the memory port of `paper`, kept busier."""
        return cls(butterflies=16, overlapped=True)

    def circuit(self) -> DrivenUnit:
        return TOP.circuit(butterflies=self.butterflies, degree=self.degree, words=self.words)

    def machine(self, backend: str, **options: Any) -> NvmeTfheMachine:
        return NvmeTfheMachine(self.circuit(), self.overlapped, backend, **options)

    def model(self, **options: Any) -> NvmeTfheModel:
        return NvmeTfheModel(self.circuit(), self.overlapped, **options)


ACCELERATOR = NvmeTfhe
