"""The Trident accelerator: EC and hash cores for the OPRF, and PoM cores and lanes for BFV."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from ...backends.rtl.backend import Rtl
from ...backends.rtl.driven import DrivenUnit
from ...backends.rtl.model import Model
from ..base import Accelerator
from .cores import TOP
from .machine import TridentModel, TridentRtl

__all__ = ["Trident"]


@dataclass(frozen=True, kw_only=True)
class Trident(Accelerator):
    """Unit counts, as for the core `trident`. The default is small, to simulate quickly."""

    name = "trident"

    pom_cores: int = 1
    lanes: int = 8
    ec_cores: int = 1
    hash_rounds: int = 1
    degree: int = 16384
    scratchpad_rows: int = 2048
    resident: bool = True

    def __post_init__(self) -> None:
        self.circuit()

    @classmethod
    def paper(cls) -> "Trident":
        """Its scratchpad has 8 MiB."""
        return cls(
            pom_cores=32,
            lanes=256,
            ec_cores=32,
            hash_rounds=12,
            degree=8192,
            scratchpad_rows=8192,
            resident=False,
        )

    @classmethod
    def tuned(cls) -> "Trident":
        """The paper's units, whose lanes can take all three operands from the scratchpad."""
        return replace(cls.paper(), resident=True)

    def circuit(self) -> DrivenUnit:
        return TOP.circuit(**asdict(self))

    def machine(self, backend: str, **options: Any) -> Rtl:
        return TridentRtl(backend, self.circuit(), **options)

    def model(self, **options: Any) -> Model:
        return TridentModel(core=self.circuit().component, **options)


ACCELERATOR = Trident
