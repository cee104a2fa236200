from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from . import Engine

_Array = NDArray[Any]

class Spectral:
    def __init__(
        self,
        modulus: int,
        cosines: Sequence[float],
        columns: int,
        digit_bits: int,
        shifts: Sequence[int],
        offset: int,
    ) -> None: ...
    @property
    def key_size(self) -> int: ...
    def prepare(self, engine: Engine, keys: _Array, out: _Array) -> float: ...
    def rotate(
        self, engine: Engine, keys: _Array, exponents: _Array, accumulators: _Array
    ) -> None: ...
