"""A kernel's instructions for the Trident top level, and the operands that they read."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from ...hdl.fused import FusedNtt
from ...hdl.trident.top import Op, Trident
from ...kernels import Array
from ...numbers import negacyclic_root
from ..host import Link

#: The fields of `hdl.trident.top.INSTRUCTION`. Those left out are 0.
Instruction = dict[str, Any]
_ONE = {"constant": 1}


@lru_cache(maxsize=64)
def _twiddles(pom: FusedNtt, q: int, degree: int, inverse: bool, size: int) -> Array:
    table = pom.twiddle_table(q, degree, negacyclic_root(q, degree), inverse, size=size)
    return np.array(table, np.uint32)


def _period(x: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The trailing axes of `shape` that `x` repeats after, when it is broadcast."""
    start = next((axis for axis, size in enumerate(x.shape) if size > 1), x.ndim)
    return shape[len(shape) - x.ndim + start :]


class Program:
    """Each method adds instructions, and gives the address of their result."""

    def __init__(self, link: Link) -> None:
        self.link, self.reserve = link, link.reserve
        self.core: Trident = link.top
        self.instructions: list[Instruction] = []

    def rows(self, words: int) -> int:
        return -(-words // self.core.words)

    def _store(self, x: Array, shape: tuple[int, ...], rows: int, dtype: type = np.uint32) -> int:
        """`x` broadcast to `shape`, and padded with zeros to so many rows."""
        return self.link.put(x, lambda x: np.broadcast_to(x, shape).astype(dtype), rows)

    def store_rows(self, x: Array, rows: int) -> int:
        """Each run of `x`'s last axis, padded with zeros to so many rows."""
        padding = [*[(0, 0)] * (x.ndim - 1), (0, rows * self.core.words - x.shape[-1])]
        return self.link.put(x, lambda x: np.pad(x.astype(np.uint32), padding))

    def add(
        self, op: Op, source: int, rows_in: int, target: int, rows_out: int, **more: Any
    ) -> None:
        spans = {"source": source, "rows_in": rows_in, "target": target, "rows_out": rows_out}
        self.instructions.append({"op": op, **spans, **more})

    def transform(self, q: int, x: Array, inverse: bool) -> int:
        """Short polynomials share a buffer, which is as large as they can fill."""
        core, pom, degree = self.core, self.core.fhe.pom, x.shape[-1]
        size = min(core.degree, max(degree, core.words, 1 << (x.size.bit_length() - 1)))
        rows = self.rows(-(-x.size // size) * size)
        settings = {**pom.settings(q, degree=degree, size=size), "inverse": inverse}
        table_rows = self.rows(settings["table_rows"] * pom._plan.row_beats * pom.lanes)
        source = self.link.put(x, lambda _: _twiddles(pom, q, degree, inverse, size), table_rows)
        self.add(Op.TWIDDLES, source, table_rows, 0, 0, **settings)
        source, target = self._store(x, x.shape, rows), self.reserve(rows)
        self.add(Op.TRANSFORM, source, rows, target, rows, **settings)
        return target

    def lanes(
        self,
        q: int,
        shape: tuple[int, ...],
        terms: Iterable[tuple[Array, Array | int]],
        addend: Array | int = 0,
        subtract: bool = False,
    ) -> int:
        """sum(a b) + addend, or for one term, a b - addend. Only each a may be unreduced.

        The lower half of the scratchpad holds b, and the upper half the running sum, so long
        operands go through in tiles.
        """
        half, rows = self.core.scratchpad_rows // 2, self.rows(math.prod(shape))
        settings = self.core.fhe.pom._block.reducer.settings(q)
        sources = [(self._store(a, shape, rows), self._stored(b, shape)) for a, b in terms]
        first, target = self._stored(addend, shape), self.reserve(rows)
        periods = [x[1] for x in (first, *(b for _, b in sources)) if isinstance(x, tuple)]
        step = math.lcm(*(period for period in periods if period < rows))
        tile = half // step * step if periods or len(sources) > 1 else max(rows, 1)

        def operand(x: tuple[int, int] | int, start: int, place: int) -> dict[str, int]:
            if not isinstance(x, tuple):
                return {"constant": x}
            (address, period), count = x, min(tile, rows - start)
            source, count = (
                (address, min(period, count)) if period < rows else (address + start, count)
            )
            self.add(Op.LANES, source, count, place, count, to_scratchpad=1, b=_ONE, **settings)
            return {"start": place, "rows": count}

        for start in range(0, rows, tile):
            count, c = min(tile, rows - start), operand(first, start, half)
            for number, (a, b) in enumerate(sources, 1):
                is_last = number == len(sources)
                self.add(
                    Op.LANES,
                    a + start,
                    count,
                    target + start if is_last else half,
                    count,
                    to_scratchpad=not is_last,
                    b=operand(b, start, 0),
                    c=c,
                    subtract=subtract,
                    **settings,
                )
                c = {"start": half, "rows": count}
        return target

    def _stored(self, x: Array | int, shape: tuple[int, ...]) -> tuple[int, int] | int:
        """A constant as it is, and an array as its address and the rows after which it repeats."""
        if isinstance(x, int):
            return x
        period, words = _period(x, shape), self.core.words
        size = math.prod(period)
        if words % size == 0:
            period = (words // size, *period)
        elif size % words or size // words > self.core.scratchpad_rows // 2:
            period = shape
        x = x.reshape(x.shape[max(0, x.ndim - len(period)) :])
        rows = self.rows(math.prod(period))
        return self._store(x, period, rows), rows

    def items(self, op: Op, beats: Array, **settings: int) -> int:
        """`[item, byte]` operands of the EC or hash cores. Each result has 64 bytes."""
        count, size = beats.shape
        rows_out = self.rows(16 * count)
        rows_in = rows_out * size // 64
        source, target = self._store(beats, beats.shape, rows_in, np.uint8), self.reserve(rows_out)
        self.add(op, source, rows_in, target, rows_out, **settings)
        return target
