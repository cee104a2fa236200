"""Words of any width up to 64, packed side by side with the first in the lowest bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack_rows(fields: NDArray[Any], width: int, words: int) -> NDArray[np.uint64]:
    """`[row, field]` values of `width` bits as `[row, words]` little-endian 64-bit words."""
    fields, packed = fields.astype(np.uint64, copy=False), np.zeros((len(fields), words), "<u8")
    for place in range(fields.shape[1]):
        word, shift = divmod(place * width, 64)
        packed[:, word] |= fields[:, place] << np.uint64(shift)
        if shift + width > 64:
            packed[:, word + 1] |= fields[:, place] >> np.uint64(64 - shift)
    return packed


def unpack_rows(packed: NDArray[np.uint64], width: int, count: int) -> NDArray[np.uint64]:
    """The first `count` fields of each row."""
    fields = np.empty((len(packed), count), np.uint64)
    for place in range(count):
        word, shift = divmod(place * width, 64)
        fields[:, place] = packed[:, word] >> np.uint64(shift)
        if shift + width > 64:
            fields[:, place] |= packed[:, word + 1] << np.uint64(64 - shift)
    return fields & np.uint64((1 << width) - 1)


def join_words(rows: NDArray[Any], width: int) -> list[int]:
    """Each row of `width`-bit values as one integer."""
    return [sum(word << (width * i) for i, word in enumerate(row)) for row in rows.tolist()]


def split_words(numbers: list[int], width: int, count: int) -> NDArray[np.uint64]:
    """The inverse of `join_words`."""
    mask = (1 << width) - 1
    return np.array([[n >> (width * i) & mask for i in range(count)] for n in numbers], np.uint64)


def byte_rows(rows: Iterable[bytes], size: int) -> NDArray[np.uint8]:
    """Byte strings as a `[row, size]` array."""
    return np.frombuffer(bytearray().join(rows), np.uint8).reshape(-1, size)


def rows_as_bytes(array: NDArray[np.uint8]) -> list[bytes]:
    """The inverse of `byte_rows`."""
    content, size = array.tobytes(), array.shape[1]
    return [content[start : start + size] for start in range(0, len(content), size)]
