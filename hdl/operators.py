"""Multipliers and a fused NTT that share one row of reducers, as in Poseidon and Trident."""

import itertools
from typing import Any

from amaranth import Cat, EnableInserter, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from . import rules
from .arithmetic import MAX_WIDTH
from .barrett import Barrett
from .fused import FusedNtt
from .pipeline import register, valid_after
from .product import Product


class _Lanes(wiring.Component):
    """The same fixed pipeline in each lane. It stalls as one, and takes a beat every cycle."""

    latency: int

    def __init__(self, settings: dict[str, Any], lanes: int, operand: Any, result: int) -> None:
        self.lanes = rules.in_range("lanes", lanes, 1, 512)
        streams = {
            "i": In(stream.Signature(data.ArrayLayout(operand, lanes))),
            "o": Out(stream.Signature(data.ArrayLayout(result, lanes))),
        }
        super().__init__({**settings, **streams})

    def lane(self, m: Module, operand: Any) -> Value:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Any:
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        m.d.comb += self.o.valid.eq(valid_after(m, "valid", self.i.valid, self.latency))
        results = []
        for number, part in enumerate(self.i.payload):
            m.submodules[f"lane{number}"] = lane = Module()
            # A submodule that slices the whole beat would get all of it as a port.
            operand = Signal(part.shape(), name=f"operand{number}")
            m.d.comb += operand.eq(part)
            results.append(self.lane(lane, operand))
        m.d.comb += self.o.payload.eq(Cat(results))
        return EnableInserter(self.i.ready)(m)


class Mm(_Lanes):
    """The whole product a b 2^`shift`, which `Sbt` reduces. Latency 3 at 32 bits.

    a is any word, and b is below the modulus that `shift` belongs to.
    """

    def __init__(self, *, width: int = 32, lanes: int = 1) -> None:
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self._product = Product(width, 2 * width)
        self.latency = 1 + self._product.latency
        pair = data.StructLayout({"a": width, "b": width})
        super().__init__({"shift": In(range(width))}, lanes, pair, 2 * width)

    def lane(self, m: Module, operand: Any) -> Value:
        shifted = register(m, "b", (operand.b << self.shift)[: self.width])
        return self._product.build(m, "product", register(m, "a", operand.a), shifted)


class Sbt(_Lanes):
    """x mod q from x 2^`shift`, for x below q 2^width. Latency 8 at 32 bits.

    The settings are as for `modmul`.
    """

    def __init__(self, *, width: int = 32, lanes: int = 1) -> None:
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self.reducer = Barrett(width)
        self.latency = self.reducer.reduction_latency
        super().__init__(self.reducer.members, lanes, 2 * width, width)

    def lane(self, m: Module, operand: Any) -> Value:
        return self.reducer.reduce(m, self, operand, self.reducer.divisor(m, self))


class BorrowedReducer(Barrett):
    """Stands in for a fused NTT's reducers: `products` go out to an `Sbt`, and `remainders` return.

    `shifted_modulus` comes from outside too. That leaves the NTT's own `shift` to its twiddles, so
    the next modulus's table can load while MM works.
    """

    def __init__(self, ntt: FusedNtt) -> None:
        super().__init__(width := ntt.width)
        self.products = [Signal(2 * width, name=f"ntt_product{i}") for i in range(ntt.lanes)]
        self.remainders = [Signal(width, name=f"ntt_remainder{i}") for i in range(ntt.lanes)]
        self.shifted_modulus = Signal(width)
        self._lanes = itertools.cycle(range(ntt.lanes))
        ntt._block.reducer = self

    def divisor(self, m: Module, core: Any) -> Value:
        return self.shifted_modulus

    def reduce(self, m: Module, core: Any, product: Value, divisor: Value) -> Value:
        lane = next(self._lanes)
        m.d.comb += self.products[lane].eq(product)
        return self.remainders[lane]
