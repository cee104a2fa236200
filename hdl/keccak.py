"""The Keccak sponge of FIPS 202, at one round a cycle."""

from collections.abc import Iterator

from amaranth import Array, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from . import rules
from .pipeline import select, wire

ROUNDS = 24
#: What follows a message: its domain's bits, and the first bit of the padding.
SHA3, SHAKE = 0x06, 0x1F
#: Every word of a message but the `last` has 8 bytes. The last has `size` < 8, and says how to go
#: on: with which `suffix`, and for how many `words` of output.
MESSAGE = data.StructLayout({"word": 64, "last": 1, "size": 3, "suffix": 8, "words": 32})


def _round_constants() -> Iterator[int]:
    """FIPS 202, Algorithms 5 and 6."""
    register = 1
    for _ in range(ROUNDS):
        constant = 0
        for j in range(7):
            constant |= (register & 1) << 2**j - 1
            register = register << 1 ^ (0x171 if register & 0x80 else 0)
        yield constant


def _round(m: Module, lanes: list[Value], constant: Value) -> list[Value]:
    """Lane (x, y) is number x + 5 y."""
    columns = [lanes[x::5] for x in range(5)]
    parity = [wire(m, f"parity{x}", a ^ b ^ c ^ d ^ e) for x, (a, b, c, d, e) in enumerate(columns)]
    theta = [wire(m, f"theta{x}", parity[x - 1] ^ parity[x - 4].rotate_left(1)) for x in range(5)]
    moved, (x, y) = {(0, 0): wire(m, "moved", lanes[0] ^ theta[0])}, (1, 0)
    for t in range(24):  # Rho's offsets follow the orbit of pi.
        lane = (lanes[x + 5 * y] ^ theta[x]).rotate_left((t + 1) * (t + 2) // 2)
        x, y = y, (2 * x + 3 * y) % 5
        moved[x, y] = wire(m, f"moved{t}", lane)
    chi = [
        moved[x, y] ^ ~moved[(x + 1) % 5, y] & moved[(x + 2) % 5, y]
        for y in range(5)
        for x in range(5)
    ]
    return [chi[0] ^ constant, *chi[1:]]


class Keccak(wiring.Component):
    """Absorbs a message of 64-bit words from `i`, and squeezes the words asked for to `o`.

    `rate` is in words: 17 for SHA3-256 and SHAKE-256. A block takes `rate` + 24 cycles.
    """

    def __init__(self, *, rate: int = 17) -> None:
        self.rate = rules.in_range("rate", rate, 2, 24)
        super().__init__({"i": In(stream.Signature(MESSAGE)), "o": Out(stream.Signature(64))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = [Signal(64, name=f"lane{number}") for number in range(25)]
        place, rounds, wanted = Signal(range(self.rate)), Signal(range(ROUNDS + 1)), Signal(32)
        is_permuting, is_squeezing, wants_word, wants_one, ends_block = (
            Signal(name=name)
            for name in ("is_permuting", "is_squeezing", "wants_word", "wants_one", "ends_block")
        )
        m.d.comb += self.i.ready.eq(~is_permuting & ~is_squeezing)
        m.d.comb += self.o.valid.eq(~is_permuting & is_squeezing & wants_word)
        m.d.comb += self.o.payload.eq(Array(lanes[: self.rate])[place])
        beat = self.i.payload

        def step(permute: Value) -> None:
            m.d.sync += [place.eq(Mux(permute, 0, place + 1)), rounds.eq(Mux(permute, ROUNDS, 0))]
            m.d.sync += [
                is_permuting.eq(permute),
                ends_block.eq(~permute & (place == self.rate - 2)),
            ]

        # A round's constant is looked up in the cycle before, by the rounds that are then left.
        first, *others = (Const(c, 64) for c in _round_constants())
        constant, coming = Signal(64, reset_less=True), [first, first, *reversed(others)]
        m.d.sync += constant.eq(first)
        with m.If(is_permuting):
            m.d.sync += constant.eq(select(m, "next_constant", rounds, coming))
            m.d.sync += [a.eq(b) for a, b in zip(lanes, _round(m, lanes, constant), strict=True)]
            m.d.sync += [rounds.eq(rounds - 1), is_permuting.eq(rounds != 1)]
        with m.Elif(~is_squeezing & self.i.valid):
            shift = beat.size.shift_left(3)
            tail = beat.word & ~(Const(2**64 - 1) << shift) | beat.suffix << shift
            word = wire(m, "word", Mux(beat.last, tail[:64], beat.word))
            for number, lane in enumerate(lanes[: self.rate]):
                end = beat.last.shift_left(63) if number == self.rate - 1 else 0
                m.d.sync += lane.eq(lane ^ Mux(place == number, word, 0) ^ end)
            m.d.sync += [is_squeezing.eq(beat.last), wanted.eq(beat.words)]
            m.d.sync += [wants_word.eq(beat.words != 0), wants_one.eq(beat.words == 1)]
            step(beat.last | ends_block)
        with m.Elif(is_squeezing & ~wants_word):
            m.d.sync += [signal.eq(0) for signal in (*lanes, place, is_squeezing, ends_block)]
        with m.Elif(is_squeezing & self.o.ready):
            m.d.sync += [
                wanted.eq(wanted - 1),
                wants_word.eq(~wants_one),
                wants_one.eq(wanted == 2),
            ]
            step(ends_block & ~wants_one)
        return m
