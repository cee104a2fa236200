from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from . import Engine, Table

_Array = NDArray[Any]

class Multiplier:
    def __init__(
        self,
        limbs: Sequence[tuple[int, Table]],
        digit_bits: int,
        shifts: Sequence[int],
        offset: int,
    ) -> None: ...
    def multiply(self, engine: Engine, x: _Array, keys: _Array, out: _Array) -> None: ...
    def accumulate(
        self, engine: Engine, keys: _Array, choices: _Array, exponents: _Array | None, out: _Array
    ) -> None: ...

def sum_entries(
    engine: Engine, key: _Array, multiples: int, digits: _Array, out: _Array
) -> None: ...
