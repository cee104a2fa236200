"""The inner loop of an RNS base conversion."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In

from . import rules
from .arithmetic import MAX_WIDTH, Lanes, add_mod
from .barrett import Barrett
from .pipeline import register, wire
from .product import Product


def conversion_latency(width: int, terms: int) -> int:
    """The latency of `BaseConversion`, also at sizes that it cannot be built at."""
    return Product(width, 2 * width).latency + _levels(terms) + Barrett(width).shifted_latency + 1


def _levels(terms: int) -> int:
    return (terms - 1).bit_length()


class BaseConversion(Lanes):
    """sum_i weights[i] x[i] + addend mod q in each lane, with one reduction for all `terms`.

    A lane's operand is its words x[i], which need not be reduced, and then the addend, which must
    be. The whole products are summed modulo q 2^width, so any number of them fits the reducer.
    `settings` gives the other inputs' values.
    """

    def __init__(self, *, width: int = 32, lanes: int = 1, terms: int = 4) -> None:
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self.terms = rules.in_range("terms", terms, 1, 64)
        self._product, self._reducer = Product(width, 2 * width), Barrett(width)
        self.latency = conversion_latency(width, terms)
        settings = {**self._reducer.members, "weights": In(terms * width)}
        super().__init__(settings, lanes, data.ArrayLayout(width, terms + 1), width)

    def settings(self, modulus: int, weights: Sequence[int]) -> dict[str, int]:
        """The settings' values. The reducer takes its operand shifted, so the weights are."""
        settings = self._reducer.settings(modulus)
        shifted = (w << settings["shift"] + self.width * term for term, w in enumerate(weights))
        return {**settings, "weights": sum(shifted)}

    def _result(self, m: Module, lane: Module, number: int, part: Any) -> Value:
        *words, addend = (wire(m, f"word{number}_{i}", word) for i, word in enumerate(part))
        divisor = self._reducer.divisor(lane, self)
        sums = [
            self._product.build(lane, f"product{i}", x, self.weights.word_select(i, self.width))
            for i, x in enumerate(words)
        ]
        for level in range(_levels(self.terms)):
            pairs = [sums[i : i + 2] for i in range(0, len(sums), 2)]
            sums = []
            for place, (first, *second) in enumerate(pairs):
                name = f"sum{level}_{place}"
                bound = divisor.shift_left(self.width)
                total = add_mod(lane, name, first, second[0], bound) if second else first
                sums.append(register(lane, name, total))
        remainder = self._reducer.reduce_shifted(lane, self, sums[0])
        addend = register(lane, "addend", addend, cycles=self.latency - 1)
        result = Signal(self.width, name=f"result{number}")
        total = add_mod(lane, "result", remainder, addend, self.modulus)
        m.d.comb += result.eq(register(lane, "result", total))
        return result
