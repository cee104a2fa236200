"""Arithmetic modulo p = 2^64 - 2^32 + 1: the multiplier (Section IV-F) and the butterfly."""

from typing import Any

from amaranth import Const, EnableInserter, Module, Mux, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..arithmetic import Pointwise, add_mod, subtract_mod
from ..pipeline import register, valid_after, wire
from ..product import Product

PRIME = 2**64 - 2**32 + 1
MODULUS = Const(PRIME, 64)
_PRODUCT = Product(64, 128)
MULTIPLIER_LATENCY = _PRODUCT.latency + 2
BUTTERFLY_LATENCY = MULTIPLIER_LATENCY + 2


def multiply(m: Module, x: Value, y: Value) -> Value:
    """x y mod p for any two words, `MULTIPLIER_LATENCY` cycles later."""
    product = _PRODUCT.build(m, "product", x, y)
    c, b, a = product[:64], product[64:96], product[96:]
    # 2^64 is 2^32 - 1 and 2^96 is -1. This sum lies above -2^32 and below 2p.
    folded = register(m, "folded", (c + b.shift_left(32) - (a + b))[:66])
    excess = wire(m, "excess", folded[:65] - MODULUS)
    reduced = Mux(excess[-1], folded[:64], excess[:64])
    return register(m, "reduced", Mux(folded[-1], (folded[:64] + MODULUS)[:64], reduced))


def butterfly(
    m: Module, a: Value, b: Value, w: Value, forward: Value, inverse: Value
) -> tuple[Value, Value]:
    """Figure 7. Forward: (a + w b, a - w b). Inverse: (a + b, w (b - a)). Neither: (a, w b).

    The results come `BUTTERFLY_LATENCY` cycles later, and the direction holds still meanwhile.
    """
    upper = Mux(inverse, add_mod(m, "before", a, b, MODULUS), a)
    lower = Mux(inverse, subtract_mod(m, "before", b, a, MODULUS), b)
    upper = register(m, "upper", upper, cycles=MULTIPLIER_LATENCY + 1)
    lower = multiply(m, register(m, "lower", lower), register(m, "w", w))
    first = Mux(forward, add_mod(m, "after", upper, lower, MODULUS), upper)
    second = Mux(forward, subtract_mod(m, "after", upper, lower, MODULUS), lower)
    return register(m, "first", first), register(m, "second", second)


def to_field(x: Value) -> Value:
    """The residue of a small signed integer."""
    return Mux(x[-1], (x + MODULUS)[:64], x[:-1])


def to_torus(x: Value) -> Value:
    """The low word of a residue's centred lift. p is 1 modulo 2^32."""
    return (x[:32] - (x > PRIME // 2))[:32]


class GoldilocksMul(Pointwise):
    """a b mod 2^64 - 2^32 + 1 for any two words, reduced by one fold. Latency 5."""

    role, latency, moduli = "modmul", MULTIPLIER_LATENCY, (PRIME,)

    def __init__(self, *, lanes: int = 1) -> None:
        super().__init__({}, width=64, lanes=lanes)

    def lane(self, m: Module, a: Value, b: Value) -> Value:
        return multiply(m, a, b)


class IntegratedButterfly(wiring.Component):
    """One butterfly modulo 2^64 - 2^32 + 1, whose two directions share a multiplier.

    A beat of `i` is the residues a, b and w. A beat of `o` is (a + w b, a - w b), or
    (a + b, w (b - a)) if `inverse` is set. Latency 7, and the issue interval is one cycle.
    """

    latency = BUTTERFLY_LATENCY

    def __init__(self) -> None:
        operands, results = (stream.Signature(data.ArrayLayout(64, words)) for words in (3, 2))
        super().__init__({"inverse": In(1), "i": In(operands), "o": Out(results)})

    def elaborate(self, platform: object) -> Any:
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        m.d.comb += self.o.valid.eq(valid_after(m, "valid", self.i.valid, self.latency))
        a, b, w = self.i.payload
        for place, result in enumerate(butterfly(m, a, b, w, ~self.inverse, self.inverse)):
            m.d.comb += self.o.payload[place].eq(result)
        return EnableInserter(self.i.ready)(m)
