"""An array's shape and type, without its values."""

from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .basis import Array


class Placeholder:
    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)


def placeholder(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return cast(Array, Placeholder(shape, dtype))
