"""Barrett reduction with a run-time modulus.

The quotient is estimated as if the modulus were shifted until its top bit is set, so one build
serves every modulus up to 2^width. The remainder is taken unshifted. That needs one shifter.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib.wiring import In

from .pipeline import add_or_subtract, register, window
from .product import Product

_SHIFT_STAGES = 2


class Barrett:
    """a b mod q for any `width`-bit a and b < q.

    With `headroom`, it reduces sums of 2^`headroom` such products. The reciprocal is then longer by
    as many bits.
    """

    def __init__(self, width: int, headroom: int = 0) -> None:
        self.width, self.headroom = width, headroom
        #: The bits of a quotient. The remainder depends only on its lowest width + 2.
        self._long = long = width + headroom
        kept = min(long + 1, width + 2)
        self._full = Product(width, 2 * width)
        self._estimate = Product(long, long + kept, height=long + 1, slack=long - 1)
        self._low = Product(kept, width + 2, height=width)
        self._wait = self._estimate.latency + self._low.latency
        self.reduction_latency = _SHIFT_STAGES + self._wait + 3
        self.shifted_latency = self.reduction_latency - 1
        self.latency = self._full.latency + self.reduction_latency

    @property
    def dsps(self) -> tuple[int, int]:
        """The DSP blocks of the product, and of its reduction."""
        return self._full.dsps, self._estimate.dsps + self._low.dsps

    @property
    def members(self) -> dict[str, Any]:
        """The settings that a core with this multiplier has."""
        return {
            "modulus": In(self.width),
            "shift": In(range(self.width)),
            "reciprocal": In(self._long),
        }

    def settings(self, modulus: int) -> dict[str, int]:
        """The settings' values for a modulus from 2 to 2^width, which is written as zero."""
        top = 1 << self.width
        if modulus == top:
            return {"modulus": 0, "shift": 0, "reciprocal": 0}
        shift = self.width - modulus.bit_length()
        reciprocal = ((top << self._long) - 1) // (modulus << shift) - (1 << self._long)
        return {"modulus": modulus, "shift": shift, "reciprocal": reciprocal}

    def build(self, m: Module, core: Any, a: Value, b: Value) -> Value:
        """The product, `latency` cycles later. `core` has the settings."""
        return self.reduce(m, core, self._full.build(m, "product", a, b))

    def reduce(self, m: Module, core: Any, x: Value) -> Value:
        """x mod q, `reduction_latency` cycles later, for x < q 2^(width + headroom)."""
        x, shift = Cat(x, Const(0, self.width + self._long - len(x))), self._shift(core)
        high = window(m, "high", x, shift, self._long, cycles=_SHIFT_STAGES, left=True)
        low = register(m, "low", x[: self.width + 2], cycles=_SHIFT_STAGES + self._wait)
        return self._remainder(m, core, high, low)

    def divisor(self, m: Module, core: Any) -> Value:
        """q 2^shift, whose top bit is set."""
        return register(m, "divisor", (core.modulus << core.shift)[: self.width])

    def reduce_shifted(self, m: Module, core: Any, product: Value) -> Value:
        """What `reduce` gives for x, `shifted_latency` cycles after `product` = x 2^shift."""
        low = window(m, "low", product, self._shift(core), self.width + 2, cycles=3)
        low = register(m, "low", low, cycles=self._wait - 2)
        return self._remainder(m, core, register(m, "high", product[self.width :]), low)

    def _shift(self, core: Any) -> Value:
        return core.shift[: (self.width - 1).bit_length()]

    def _remainder(self, m: Module, core: Any, high: Value, low: Value) -> Value:
        """x mod q, from the high word of x 2^shift and, `_wait` cycles later, x's lowest bits.

        With d = q 2^shift / 2^width, rounding the reciprocal loses under d of the quotient, the low
        word 1/d, the slack 1/2 and the floor 1. As 1/2 <= d < 1, the estimate is 0 to 3 too small.
        So try 2 more, which leaves -2q to 2q, and correct twice as non-restoring division does.
        """
        width, long, q = self.width, self._long, core.modulus
        estimate = self._estimate.build(m, "estimate", high, Cat(core.reciprocal, 1), long + 1)
        multiple = self._low.build(m, "multiple", estimate[long:], q)
        rest = register(m, "rest", (low - multiple)[: width + 2])
        nearer = register(m, "nearer", add_or_subtract(rest[:-1], q, ~rest[-1]))
        return register(m, "remainder", add_or_subtract(nearer[:-1], Mux(nearer[-1], q, 0), 0))
