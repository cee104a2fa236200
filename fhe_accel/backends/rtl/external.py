"""The content of the memory behind a core's AXI4 port."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ...kernels import Array
from ...kernels.placeholder import origin_of
from ..prepared import is_frozen


def entries(shape: tuple[int, ...], batch: tuple[int, ...]) -> Array:
    """Which entry of an array of `shape` each entry of its broadcast to `batch` is."""
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), batch).reshape(-1)


class ExternalMemory:
    """Beats of `width` bits, which a driver fills before a transaction and reads after it.

    Addresses count beats. Arrays go in as their bytes, padded with zeros to whole beats.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self._words = np.zeros((64, width // 32), "<u4")
        self._top = self._floor = 0
        self._resident: dict[tuple[Any, ...], tuple[Array, int]] = {}

    @property
    def beats(self) -> Array:
        """Every beat in use, as `[beat, 32-bit word]`. A core may touch no other."""
        return self._words[: self._top]

    def beats_of(self, size: int) -> int:
        """The beats that so many bytes take."""
        return -(-8 * size // self.width)

    def reserve(self, beats: int) -> int:
        """The address of so many zeroed beats."""
        address, self._top = self._top, self._top + beats
        self._words[address : self._top] = 0
        if self._top > len(self._words):
            larger = np.zeros((self._top + self._top // 2, self._words.shape[1]), "<u4")
            larger[:address] = self._words[:address]
            self._words = larger
        return address

    def store(self, x: Array) -> int:
        address = self.reserve(self.beats_of(x.nbytes))
        self.view(address, x.shape, x.dtype)[...] = x
        return address

    def view(self, address: int, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.ndarray(shape, dtype, self._words[address : self._top].data)

    def load(self, address: int, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.view(address, shape, dtype).copy()

    def resident(
        self, key: Array, arrange: Callable[[Array], Array] = np.asarray, dtype: Any = None
    ) -> int:
        """The address of `arrange(key)`, in words of `dtype`.

        A read-only key is stored only once. Any other may have changed, and is written again.
        """
        identity = key.ctypes.data, key.shape, key.strides, key.dtype
        is_new = identity not in self._resident
        if is_new or not is_frozen(cast(Array, origin_of(key))):
            words = arrange(key)
            dtype = np.dtype(dtype or words.dtype)
            if is_new:
                # Holding the key keeps its address from being given to another array.
                address = self.reserve(self.beats_of(words.size * dtype.itemsize))
                self._resident[identity], self._floor = (key, address), self._top
            self.view(self._resident[identity][1], words.shape, dtype)[...] = words
        return self._resident[identity][1]

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Give back what the block reserves or stores. Ask for resident keys before it."""
        top = self._top
        try:
            yield
        finally:
            self._top = max(top, self._floor)
