"""What the blocks agree on: sizes, settings, and the order in which polynomials pass."""

import enum
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .. import rules
from ..barrett import Barrett
from ..butterfly import Butterfly
from ..pipeline import register, select, wire

#: The coefficients of a beat: two buffer lines of two neighbours each.
LANES = 4
MAX_WIDTH, MIN_DEGREE, PAPER_DEGREE, MAX_DEGREE = 54, 16, 2048, 4096
#: The settings of one prime.
PRIME = "modulus", "shift", "reciprocal"
#: Of a count of digits, and of a shift within a word.
COUNT_BITS = 6


class Operation(enum.IntEnum):
    """What a pass through the compute chain does. The first two are the RLWE mode."""

    PRODUCT = 0  # x RGSW
    SUBSTITUTE = 1  # x(X^k), key-switched
    INITIALISE = 2  # a new accumulator
    ACCUMULATE = 3  # x RGSW, where a digit of the mask picks the RGSW (AP)
    ROTATE = 4  # x + ((X^e - 1) x) RGSW (GINX)


@dataclass(frozen=True)
class Sizes:
    """Words of `width` bits, and a degree from `min_degree` to `degree` chosen at run time.

    With `rns`, a polynomial may be decomposed under one prime and multiplied under another.
    """

    width: int
    degree: int
    min_degree: int
    rns: bool = False

    def __post_init__(self) -> None:
        rules.in_range("width", self.width, 12, MAX_WIDTH)
        rules.power_of_two("degree", self.degree, MIN_DEGREE, MAX_DEGREE)
        rules.power_of_two("min_degree", self.min_degree, MIN_DEGREE, self.degree)

    @property
    def levels(self) -> int:
        return self.degree.bit_length() - 1

    @property
    def beats(self) -> int:
        """In one polynomial of the largest degree."""
        return self.degree // LANES

    @property
    def beat(self) -> data.ArrayLayout:
        return data.ArrayLayout(self.width, LANES)

    @cached_property
    def multiplier(self) -> Barrett:
        return Barrett(self.width)

    @cached_property
    def butterfly(self) -> Butterfly:
        return Butterfly(self.multiplier)

    @property
    def ring_settings(self) -> dict[str, int]:
        """The widths of the settings that a transform needs. `log_degree` is log2(N)."""
        barrett = {"modulus": self.width, "shift": COUNT_BITS, "reciprocal": self.width}
        return {**barrett, "log_degree": self.levels.bit_length()}

    @property
    def settings(self) -> data.StructLayout:
        """`FhewTop` describes them."""
        source = {f"source_{name}": self.ring_settings[name] for name in PRIME}
        return data.StructLayout(
            {
                **self.ring_settings,
                "operation": 3,
                **dict.fromkeys(("digits", "digit_bits", "skipped_bits"), COUNT_BITS),
                **dict.fromkeys(("offset", "amplitude"), self.width),
                "stride": self.levels + 1,
                **dict.fromkeys(("accumulators", "places", "scale"), COUNT_BITS),
                "radix": self.levels + 2,
                "key_beats": 17,
                **dict.fromkeys(("key_step", "key_spacing"), 32),
                **({**source, "crosses": 1} if self.rns else {}),
            }
        )

    @property
    def twiddle(self) -> data.StructLayout:
        """A write to every twiddle memory, which each keeps if it needs that index."""
        return data.StructLayout({"valid": 1, "index": self.levels, "value": self.width})


class Block(wiring.Component):
    """A stream of beats in, a stream of beats out, and the accelerator's settings."""

    def __init__(self, sizes: Sizes, **members: Any) -> None:
        self.sizes = sizes
        beats = stream.Signature(sizes.beat)
        super().__init__(
            {"settings": In(sizes.settings), "i": In(beats), "o": Out(beats), **members}
        )

    def degree_now(self, m: Module) -> Value:
        """N."""
        bits = (self.settings.log_degree == bit for bit in range(self.sizes.levels + 1))
        return wire(m, "degree", Cat(bits))

    def source(self, name: str) -> Value:
        """A setting of the prime that the operand has."""
        return self.settings[f"source_{name}" if self.sizes.rns else name]

    def below_degree(self, m: Module) -> Value:
        """N - 1."""
        bits = (self.settings.log_degree > bit for bit in range(self.sizes.levels))
        return wire(m, "below_degree", Cat(bits))

    def butterflies(
        self, m: Module, words: list[Value], twiddles: list[Value], *, inverse: bool
    ) -> list[Value]:
        """Two butterflies, which pair the words of the first line with those of the second."""
        ring = {name: self.settings[name] for name in self.sizes.ring_settings}
        core, results = SimpleNamespace(**ring, inverse=Const(inverse)), []
        for k in range(2):
            m.submodules[f"butterfly{k}"] = inner = Module()
            results.append(
                self.sizes.butterfly.build(inner, core, words[k], words[k + 2], twiddles[k])
            )
        return [results[k][side] for side in range(2) for k in range(2)]


def counter(
    m: Module, name: str, bits: int, step: Value, size: Value | int, *, is_long: bool = False
) -> tuple[Value, Value]:
    """A count of `step` modulo `size`, and whether it is at its last value.

    `size` may change while the count is 0. It is above 1 if the count `is_long`.
    """
    count, closes = Signal(bits, name=name), Signal(name=f"{name}_closes")
    last = closes if is_long else wire(m, f"{name}_last", closes | (size == 1))
    with m.If(step):
        m.d.sync += [count.eq(Mux(last, 0, count + 1)), closes.eq(~last & (count + 2 == size))]
    return count, last


def beat_counter(m: Module, name: str, degree: Value, step: Value) -> tuple[Value, Value]:
    """A polynomial has at least four beats, so its first needs no knowledge of how many."""
    beats = register(m, f"{name}_count", degree[2:])
    return counter(m, name, len(beats) - 1, step, beats, is_long=True)


class Place:
    """Where a stream of whole RLWE ciphertexts is: which polynomial, and which beat of it."""

    def __init__(self, m: Module, name: str, degree: Value, step: Value) -> None:
        self.beat, last = beat_counter(m, f"{name}_beat", degree, step)
        self.part = Signal(name=f"{name}_part")
        #: Whether this step ends a polynomial, and whether it ends the ciphertext.
        self.ends_part = wire(m, f"{name}_ends_part", step & last)
        self.ends = wire(m, f"{name}_ends", self.ends_part & self.part)
        self.opens = Signal(init=1, name=f"{name}_opens")
        with m.If(step):
            m.d.sync += [self.opens.eq(last), self.part.eq(self.part ^ last)]


class DigitPlace:
    """Where a stream of digit polynomials is: the body's digits come first, and then the mask's.

    A polynomial that needs no key passes `whole`: a new accumulator, and a substitution's body.
    With `paired`, that body passes twice if the count would be odd, and only the first counts.
    """

    def __init__(self, m: Module, block: Block, degree: Value, step: Value, paired: bool) -> None:
        settings = block.settings
        self.part = Signal(name="part")
        # The top level registers its input, so these settle before a beat arrives.
        substitutes = settings.operation == Operation.SUBSTITUTE
        initialises = settings.operation == Operation.INITIALISE
        wholes = [initialises | substitutes, initialises]
        copies = [Mux(substitutes & ~settings.digits[0] & paired, 2, 1), 1]
        counts = [Mux(whole, n, settings.digits) for whole, n in zip(wholes, copies, strict=True)]

        def by_part(name: str, values: list[Value]) -> Value:
            return select(m, name, self.part, [register(m, name, value) for value in values])

        self.whole = by_part("whole", wholes)
        before_last = by_part("before_last", [(n - 2)[:COUNT_BITS] for n in counts])
        self.beat, self.last_beat = beat_counter(m, "beat", degree, step)
        self.digit, closes = Signal(COUNT_BITS, name="digit"), Signal(name="closes")
        self.last_digit = closes | by_part("is_single", [n == 1 for n in counts])
        self.first_digit = Signal(init=1, name="first_digit")
        with m.If(step & self.last_beat):
            m.d.sync += self.digit.eq(Mux(self.last_digit, 0, self.digit + 1))
            m.d.sync += closes.eq(~self.last_digit & (self.digit == before_last))
            m.d.sync += [
                self.first_digit.eq(self.last_digit),
                self.part.eq(self.part ^ self.last_digit),
            ]
        self.is_first = ~self.part & self.first_digit
        self.is_last = self.part & self.last_digit
