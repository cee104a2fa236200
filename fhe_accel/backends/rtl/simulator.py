"""The one interface to every simulator: it moves whole transactions."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from ...kernels import Array
from .design import Design


class Outcome(NamedTuple):
    status: int
    cycles: int
    taken: int
    given: int
    memory_beats: int
    results: Array


class Simulator(ABC):
    """A running copy of a design's bench. Commands and beats are little-endian 32-bit words."""

    title: ClassVar[str]

    def __init__(self, design: Design, waves: Path | None = None) -> None:
        """With `waves`, closing the simulator leaves a VCD file there."""
        self.design = design
        self.result_words = len(design.bench.result) // 32

    @classmethod
    @abstractmethod
    def require(cls) -> str:
        """The versions of the tools that it needs. Raises `ToolError` if one is missing."""

    @abstractmethod
    def transact(self, command: Array, operands: Array, outputs: int, memory: Array) -> Outcome:
        """Run one command on `[beat, word]` operands, with room for `outputs` result beats.

        The core's writes to external memory change `memory` in place.
        """

    @abstractmethod
    def close(self) -> None: ...
