"""What every accelerator has."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..backends.rtl.backend import Rtl
from ..backends.rtl.model import Model


class Accelerator(ABC):
    """One configuration of a paper's machine. Subclasses are frozen dataclasses of unit counts."""

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def paper(cls) -> "Accelerator":
        """The configuration that its paper evaluates."""

    @abstractmethod
    def machine(self, backend: str, **options: Any) -> Rtl:
        """The RTL backend that runs on it. `options` are those of `Rtl`."""

    @abstractmethod
    def model(self, **options: Any) -> Model:
        """The cycle model of that backend. `options` are `cores` and `memory`."""
