"""GF(2^163) modulo z^163 + z^7 + z^6 + z^3 + 1: the paper's BSqr, BMult and BModInv."""

from functools import reduce
from operator import xor

from amaranth import Module, Mux, Signal, Value

from ..pipeline import wire

BITS = 163
_TAPS = 0, 3, 6, 7
_POLYNOMIAL = sum(1 << tap for tap in (*_TAPS, BITS))
_INVERSION_STEPS_A_CYCLE = 2


def element(name: str, bits: int = BITS) -> Signal:
    return Signal(bits, name=name, reset_less=True)


def _reduced(m: Module, name: str, x: Value) -> Value:
    x = wire(m, f"{name}_{len(x)}", x)
    if len(x) <= BITS:
        return x
    return _reduced(m, name, reduce(xor, (x[BITS:].shift_left(tap) for tap in _TAPS), x[:BITS]))


def square(m: Module, name: str, x: Value) -> Value:
    """Squaring only spreads the bits out, so it takes a few XOR gates and no cycle.

    The masks leave nothing but wires. Simulators compile that far faster than single bits.
    """
    for gap in (128, 64, 32, 16, 8, 4, 2, 1):
        mask = sum(1 << (2 * gap * (bit // gap) + bit % gap) for bit in range(BITS))
        x = wire(m, f"{name}_spread{gap}", ((x | x.shift_left(gap)) & mask)[: 2 * BITS - 1])
    return _reduced(m, name, x)


def _product(a: Value, digit: Value) -> Value:
    """Without carries and without reduction, as a balanced tree."""
    if (half := len(digit) // 2) == 0:
        return Mux(digit, a, 0)
    return _product(a, digit[:half]) ^ _product(a, digit[half:]).shift_left(half)


class Multiplier:
    """Takes `digit` bits of one operand a cycle, highest first. `product` holds until a `load`."""

    def __init__(self, m: Module, name: str, digit: int, load: Value, running: Value) -> None:
        self.a, self.b = Signal(BITS, name=f"{name}_a"), Signal(BITS, name=f"{name}_b")
        self.product = element(f"{name}_product")
        held, digits = element(f"{name}_held"), element(f"{name}_digits", -(-BITS // digit) * digit)
        step = _product(held, wire(m, f"{name}_digit", digits[-digit:]))
        total = _reduced(m, name, step ^ self.product.shift_left(digit))
        with m.If(load):
            m.d.sync += [held.eq(self.a), digits.eq(self.b), self.product.eq(0)]
        with m.Elif(running):
            m.d.sync += [digits.eq(digits.shift_left(digit)), self.product.eq(total)]


class Inverter:
    """Euclid's algorithm in Brunner, Curiger and Hofstetter's form, whose 2 x 163 steps do not
    depend on the operand. `inverse` is ready `CYCLES` cycles after the cycle of `load`."""

    CYCLES = 2 * BITS // _INVERSION_STEPS_A_CYCLE

    def __init__(self, m: Module, operand: Value, load: Value, running: Value) -> None:
        self.inverse = element("inverse")
        state = [element("r", BITS + 1), element("s", BITS + 1), self.inverse, element("v")]
        state.append(element("excess", BITS.bit_length() + 1))
        following: list[Value] = list(state)
        for step in range(_INVERSION_STEPS_A_CYCLE):
            pairs = zip(state, self._step(m, *following), strict=True)
            following = [wire(m, f"{old.name}{step}", new[: len(old)]) for old, new in pairs]
        with m.If(load):
            first = operand, _POLYNOMIAL, 1, 0, 0
            m.d.sync += [old.eq(new) for old, new in zip(state, first, strict=True)]
        with m.Elif(running):
            m.d.sync += [old.eq(new) for old, new in zip(state, following, strict=True)]

    @staticmethod
    def _step(m: Module, r: Value, s: Value, u: Value, v: Value, excess: Value) -> list[Value]:
        reduces = r[BITS] & s[BITS]
        rest = wire(m, "rest", (s ^ Mux(reduces, r, 0)).shift_left(1)[: BITS + 1])
        other = wire(m, "other", v ^ Mux(reduces, u, 0))
        swaps, halves = wire(m, "swaps", r[BITS] & (excess == 0)), r[BITS] & (excess != 0)
        doubled = _reduced(m, "doubled", Mux(swaps, other, u).shift_left(1))
        return [
            Mux(swaps, rest, Mux(r[BITS], r, r.shift_left(1))),
            Mux(swaps, r, Mux(r[BITS], rest, s)),
            Mux(halves, (u ^ Mux(u[0], _POLYNOMIAL, 0))[1:], doubled),
            Mux(swaps, u, other),
            Mux(halves, excess - 1, excess + 1),
        ]
