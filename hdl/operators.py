"""Multipliers and a fused NTT that share one row of reducers, as in Poseidon and Trident."""

import itertools
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In

from . import rules
from .arithmetic import MAX_WIDTH, Lanes
from .barrett import Barrett
from .fused import MOST_FUSION, FusedNtt
from .pipeline import register
from .product import Product


def _operand(m: Module, number: int, part: Any) -> Any:
    """A lane that sliced the whole beat would get all of it as a port."""
    operand = Signal(part.shape(), name=f"operand{number}")
    m.d.comb += operand.eq(part)
    return operand


class Mm(Lanes):
    """The whole product a b 2^`shift`, for a Barrett reducer. Latency 3 at 32 bits.

    a is any word, and b is below the modulus that `shift` belongs to. With `shifted=False`, as in
    the papers' machines, it gives a b, a cycle sooner.
    """

    def __init__(self, *, width: int = 32, lanes: int = 1, shifted: bool = True) -> None:
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self.shifted = rules.flag("shifted", shifted)
        self._product = Product(width, 2 * width)
        self.latency = self._product.latency + self.shifted
        pair = data.StructLayout({"a": width, "b": width})
        super().__init__({"shift": In(range(width))} if shifted else {}, lanes, pair, 2 * width)

    def _result(self, m: Module, lane: Module, number: int, part: Any) -> Value:
        operand = _operand(m, number, part)
        a, b = operand.a, operand.b
        if self.shifted:
            a, b = register(lane, "a", a), register(lane, "b", (b << self.shift)[: self.width])
        return self._product.build(lane, "product", a, b)


class Sbt(Lanes):
    """x mod q from x 2^`shift`, for x below q 2^width. Latency 8 at 32 bits.

    The settings are Barrett's. With `shifted=False` it takes x itself, and a cycle more. With
    `headroom`, x may be 2^`headroom` times as large, and it and `reciprocal` have as many more
    bits. The papers' machines use both, so that a fused block's sums need no other reduction.
    """

    def __init__(
        self, *, width: int = 32, lanes: int = 1, shifted: bool = True, headroom: int = 0
    ) -> None:
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self.shifted = rules.flag("shifted", shifted)
        self.headroom = rules.in_range("headroom", headroom, 0, MOST_FUSION)
        self.reducer = reducer = Barrett(width, headroom)
        self.latency = reducer.shifted_latency if shifted else reducer.reduction_latency
        super().__init__(reducer.members, lanes, 2 * width + headroom, width)

    def _result(self, m: Module, lane: Module, number: int, part: Any) -> Value:
        reduce = self.reducer.reduce_shifted if self.shifted else self.reducer.reduce
        return reduce(lane, self, _operand(m, number, part))


class _BorrowedReducer(Barrett):
    """Stands in for each of a fused NTT's reducers in turn."""

    def __init__(self, width: int, headroom: int, lanes: int) -> None:
        super().__init__(width, headroom)
        bits = 2 * width + headroom
        self.products = [Signal(bits, name=f"ntt_product{i}") for i in range(lanes)]
        self.remainders = [Signal(width, name=f"ntt_remainder{i}") for i in range(lanes)]
        self._lanes = itertools.cycle(range(lanes))

    def reduce(self, m: Module, core: Any, x: Value) -> Value:
        lane = next(self._lanes)
        m.d.comb += self.products[lane].eq(x)
        return self.remainders[lane]


class SharingNtt(FusedNtt):
    """A fused NTT that borrows the reducers of an unshifted `Sbt`, with `fusion` bits of headroom.

    Of its own Barrett settings, it reads only the modulus.
    """

    def _reducer(self) -> Barrett:
        self._borrowed = _BorrowedReducer(self.width, self.fusion, self.lanes)
        return self._borrowed

    def share(self, m: Module, mm: Mm, sbt: Sbt, is_lent: Value) -> None:
        """Feed `sbt` from this NTT while `is_lent`, and otherwise from `mm`."""
        padded = Cat(Cat(product, Const(0, self.fusion)) for product in mm.o.payload)
        products = Mux(is_lent, Cat(self._borrowed.products), padded)
        m.d.comb += [Value.cast(sbt.i.payload).eq(products), sbt.i.valid.eq(mm.o.valid)]
        m.d.comb += Cat(self._borrowed.remainders).eq(sbt.o.payload)
        m.d.comb += [mm.o.ready.eq(1), sbt.o.ready.eq(1)]
