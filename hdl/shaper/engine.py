"""The MM engine: Algorithms 1 and 2, in the five stages of Figure 7."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .. import rules
from ..pipeline import register, valid_after, wire
from .serial import QUARTERS, Serial

#: The products in flight, one a stage, and the cycles that each takes for a round.
STAGES = 5
ROUND_CYCLES = STAGES * QUARTERS
_END = ROUND_CYCLES - 1


class Operation(IntEnum):
    """Operands are below 2^l. Each operation takes one pass of tau rounds."""

    #: (a b + c) mod m. Its last reduction's quotient comes out too, as `digit`.
    MM = 0
    #: floor((a b + c') / m), if c is the `digit` of MM(a, b, c').
    MDIV = 1
    #: (a 2^(k tau) + b) mod m, where b may have k tau bits.
    RED = 2


@dataclass(frozen=True)
class Geometry:
    """A modulus of exactly `width` (l) bits, in digits of `radix` (k) bits."""

    width: int
    radix: int
    chunk: int = 128

    def __post_init__(self) -> None:
        rules.in_range("width", self.width, 5, 8192)
        rules.in_range("radix", self.radix, 1, 256)
        rules.in_range("chunk", self.chunk, 1, 8192)
        if self.width < self.excess + 2:
            raise rules.RuleError(
                f"width must be at least {self.excess + 2} at this radix, not {self.width}."
            )

    @property
    def rounds(self) -> int:
        """Tau."""
        return -(-self.width // self.radix)

    @property
    def excess(self) -> int:
        """Delta: the bits by which a dividend may be longer than the modulus.

        The paper uses k in all rounds but the last. The last one's value serves for them too.
        """
        return self.radix + (self.rounds - 1).bit_length()

    @property
    def quarter(self) -> int:
        """The bits that pass in a cycle: whole digits, and room for a dividend in four."""
        bits = max(-(-(self.width + self.excess) // QUARTERS), self.excess + 2)
        return -(-bits // self.radix) * self.radix

    def reciprocal(self, modulus: int) -> int:
        """Algorithm 2's m'."""
        return (1 << 2 * self.excess + 2) // ((modulus >> self.width - self.excess - 2) + 1)

    @property
    def operands(self) -> dict[str, Any]:
        wide = dict.fromkeys(("a", "b", "c", "modulus"), self.quarter)
        return {**wide, "reciprocal": self.excess + 1, "operation": Operation}

    @property
    def results(self) -> dict[str, Any]:
        return {"value": self.quarter, "digit": self.excess + 1}


class Rounds(wiring.Component):
    """Five operations circle through the stages, a round each 20 cycles. It never stalls.

    Each stage works on one of them for four cycles, a quarter of the numbers a cycle, and passes
    each quarter on at once. That is what lets the last round, whose two phases are in series,
    fit the same 20 cycles. Raise `load` for four cycles from `phase` 0, when `free` is high. The
    results come with `done`, 20 tau cycles later, each beside the `tag` that went in with it.
    """

    def __init__(self, geometry: Geometry, tag_bits: int) -> None:
        self.geometry = geometry
        inputs = {**geometry.operands, "tag": tag_bits, "load": 1}
        outputs = {**geometry.results, "done_tag": tag_bits, "done": 1, "free": 1, "phase": 2}
        members = {name: In(shape) for name, shape in inputs.items()}
        super().__init__(members | {name: Out(shape) for name, shape in outputs.items()})

    def elaborate(self, platform: object) -> Module:
        m, g = Module(), self.geometry
        serial, k = Serial(m), g.radix
        a, b, c, modulus = (Signal(g.quarter, name=name, reset_less=True) for name in "abcm")
        fields = {"operation": Operation, "left": range(g.rounds), "tag": len(self.tag)}
        state = Signal(data.StructLayout({**fields, "reciprocal": g.excess + 1}), reset_less=True)
        factor = Signal(k + 1, reset_less=True)

        def state_at(position: int) -> data.View:
            return data.View(
                state.shape(), serial.delay(f"state{position}", state.as_value(), position)
            )

        # Phase_c, positions 0 to 3. The quotient of a b is the sum over rounds i of gamma_(i-1)
        # times b >> k i, so MDIV needs no multiplier of its own.
        multiplicand = wire(m, "multiplicand", Mux(state.operation == Operation.MDIV, b, a))
        rows = serial.block_multiply("product", multiplicand, factor, k, 0)
        rows = serial.carry_save("sum", [register(m, "addend", c), *rows], 1)
        total = serial.add("total", rows, g.chunk, 2)

        # Phase_a, positions 3 to 19. RED shifts b's digits into a, highest first.
        early = state_at(3)
        is_red = wire(m, "is_red", early.operation == Operation.RED)
        fill = Mux(is_red, serial.field("top_digit", b, k * (g.rounds - 1), k), 0)
        shifted = serial.shift_left("shifted", serial.delay("a3", a, 3), k, 3, fill)
        dividend = wire(m, "dividend", Mux((early.left == 0) & ~is_red, total, shifted))
        reciprocal = register(m, "reciprocal", early.reciprocal, cycles=3)
        remainder, quotient, last_modulus = self._reduce(m, serial, dividend, modulus, reciprocal)

        # Position 19: an operation either goes round again, or leaves and makes room.
        late, is_live = state_at(_END), Signal()
        arrives = wire(m, "arrives", valid_after(m, "live", is_live, ROUND_CYCLES))
        last_total, is_mdiv = serial.delay("c19", total, _END - 3), late.operation == Operation.MDIV
        m.d.comb += [self.done.eq(arrives & (late.left == 0)), self.free.eq(~arrives | self.done)]
        m.d.comb += [self.value.eq(Mux(is_mdiv, last_total, remainder)), self.digit.eq(quotient)]
        m.d.comb += [self.done_tag.eq(late.tag), self.phase.eq(serial.phase)]
        m.d.comb += is_live.eq(self.load | ~self.free)

        ahead = serial.delay("b18", b, _END - 1)
        last_b = register(m, "b19", ahead)
        lowered = wire(m, "lowered", Cat(last_b[k:], Mux(serial.first(_END - 1), 0, ahead[:k])))
        raised = serial.shift_left("raised", last_b, k, _END)
        with m.If(self.load):
            m.d.sync += [a.eq(self.a), b.eq(self.b), c.eq(self.c), modulus.eq(self.modulus)]
            m.d.sync += [state.operation.eq(self.operation), state.left.eq(g.rounds - 1)]
            m.d.sync += [state.reciprocal.eq(self.reciprocal), state.tag.eq(self.tag)]
            with m.If(serial.first(_END)):
                m.d.sync += factor.eq(Mux(self.operation == Operation.MDIV, 0, self.b[:k]))
        with m.Else():
            m.d.sync += [a.eq(remainder), c.eq(last_total), modulus.eq(last_modulus)]
            m.d.sync += b.eq(Mux(late.operation == Operation.RED, raised, lowered))
            m.d.sync += [state.eq(late), state.left.eq(late.left - 1)]
            with m.If(serial.first(_END)):
                m.d.sync += factor.eq(Mux(is_mdiv, quotient, lowered[:k]))
        return m

    def _reduce(
        self, m: Module, serial: Serial, dividend: Value, modulus: Value, reciprocal: Value
    ) -> tuple[Value, Value, Value]:
        """Algorithm 2, from a dividend at position 3, a modulus at 0 and its reciprocal at 6.

        Gives the remainder, the corrected quotient and the modulus, all at position 19.
        """
        g = self.geometry
        half, bits = g.excess + 1, 2 * g.excess + 2

        # Div, positions 6 to 8: gamma + 1.
        top = wire(m, "top", serial.field("top_bits", dividend, g.width - g.excess - 2, bits))
        low, high = (
            register(m, "estimate", part * reciprocal) for part in (top[:half], top[half:])
        )
        guess = Signal(g.excess + 2, reset_less=True)
        with m.If(serial.first(7)):
            m.d.sync += guess.eq((high + low[half:])[half:] + 1)

        # RC, CSA and Add, positions 8 to 11. The complement of ~a + x is a - x.
        modulus = serial.delay("m8", modulus, 8)
        rows = serial.block_multiply("multiple", modulus, guess, g.radix, 8)
        complement = wire(m, "complement", ~serial.delay("dividend9", dividend, 6))
        rows = serial.carry_save("difference", [complement, *rows], 9)
        rest = wire(m, "rest", ~serial.add("negated", rows, g.chunk, 10))

        # CS, positions 14 to 19. A sign is known when the highest quarter shows.
        was_over = serial.hold("was_over", rest[-1], 14)
        modulus, rest = serial.delay("m14", modulus, 6), serial.delay("rest14", rest, 3)
        step = wire(m, "step", Mux(was_over, modulus, ~modulus))
        stepped = serial.add("stepped", [rest, step], g.chunk, 14, ~was_over)
        was_over = register(m, "was_over", was_over, cycles=4)
        was_right = wire(m, "was_right", ~was_over & serial.hold("is_negative", stepped[-1], 18))
        choices = serial.delay("rest18", rest, 4), serial.delay("stepped18", stepped, 3)
        correction = Mux(was_over, -1, ~was_right)
        quotient = (serial.delay("guess18", guess, 10) + correction)[:half]
        return (
            register(m, "remainder", Mux(was_right, *choices)),
            register(m, "quotient", quotient),
            serial.delay("m19", modulus, 5),
        )


class Engine(wiring.Component):
    """SHAPER's modular multiplier, for any modulus of exactly `width` bits.

    An operation is four beats of `i` and four of `o`, each with a quarter of every wide number.
    With tau = ceil(width / radix), a beat's result comes 20 tau + 1 cycles after it is taken. Five
    operations are in flight, so a full engine takes 4 tau cycles for each: 172 at 3072 bits.
    `chunk` is the width of the carry-select adders' pieces.
    """

    def __init__(self, *, width: int = 256, radix: int = 72, chunk: int = 128) -> None:
        self.geometry = geometry = Geometry(width, radix, chunk)
        self.patience = ROUND_CYCLES * geometry.rounds
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(geometry.operands))),
                "o": Out(stream.Signature(data.StructLayout(geometry.results))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, rounds = Module(), Rounds(self.geometry, 1)
        advance, is_loading = Signal(), Signal()
        m.submodules.rounds = EnableInserter(advance)(rounds)
        m.d.comb += [getattr(rounds, n).eq(self.i.payload[n]) for n in self.geometry.operands]
        has_room = wire(m, "has_room", ~self.o.valid | self.o.ready)
        m.d.comb += self.i.ready.eq(has_room & (is_loading | rounds.free & (rounds.phase == 0)))
        m.d.comb += rounds.load.eq(self.i.valid & self.i.ready)
        m.d.comb += advance.eq(has_room & (self.i.valid | ~is_loading))
        with m.If(has_room):
            m.d.sync += self.o.valid.eq(advance & rounds.done)
            m.d.sync += self.o.payload.eq(Cat(rounds.value, rounds.digit))
        with m.If(advance):
            m.d.sync += is_loading.eq(rounds.load & (rounds.phase != QUARTERS - 1))
        return m
