from typing import Any

from numpy.typing import NDArray

from . import Engine

def points(
    engine: Engine, b: bytes, operands: NDArray[Any], scalars: NDArray[Any], out: NDArray[Any]
) -> None: ...
