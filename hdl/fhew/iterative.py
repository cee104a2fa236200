"""The iterative transform module (Section 4.2), and a bank of them that take turns."""

from typing import Any

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib.wiring import In

from ..pipeline import register, select, valid_after, wire
from ..streams import fires
from ..switches import registered
from .buffers import PolynomialBuffer, Ram
from .common import Block, Place, Sizes, counter

#: From a beat's turn to its words at the butterflies.
READ_STAGES = 2


def _paired(m: Module, name: str, within_lines: Value, words: list[Value]) -> list[Value]:
    """Figure 7c: at span 1 a butterfly's words share a line, and otherwise they do not."""
    second = wire(m, f"{name}1", Mux(within_lines, words[2], words[1]))
    third = wire(m, f"{name}2", Mux(within_lines, words[1], words[2]))
    return [words[0], second, third, words[3]]


class _Progress(Place):
    """A place in the passes of a transform: each stage of one polynomial, then of the other."""

    def __init__(self, m: Module, name: str, module: "Iterative", degree: Value, step: Value):
        super().__init__(m, name, degree, step)
        levels = module.settings.log_degree
        stage, self.is_last = counter(
            m, f"{name}_stage", len(levels), self.ends, levels, is_long=True
        )
        self.is_first = Signal(init=1, name=f"{name}_is_first")
        with m.If(self.ends):
            m.d.sync += self.is_first.eq(self.is_last)
        self.log_span = stage
        if not module.inverse:
            self.log_span = wire(m, f"{name}_log_span", (levels - 1 - stage)[: len(levels)])
        span = wire(m, f"{name}_span", (1 << self.log_span)[: module.sizes.levels])
        self.within_lines = span[0]
        self.distance = wire(m, f"{name}_distance", span[1:] | span[0])
        self.row = Cat(self.beat, self.part)


class Iterative(Block):
    """Two butterflies that transform two polynomials in 2 log2(N) N/4 cycles.

    The polynomials take turns stage by stage, so one's results land while the other is read
    (Figure 7b). The first stage reads `i`, and the last writes `o`. Beats are at distance 1 in NTT
    form, and at distance N/4 as coefficients (see `PolynomialBuffer`).
    """

    def __init__(self, sizes: Sizes, *, inverse: bool) -> None:
        self.inverse = inverse
        super().__init__(sizes, twiddle=In(sizes.twiddle))

    def elaborate(self, platform: object) -> Any:
        m, sizes = Module(), self.sizes
        degree, enable = self.degree_now(m), wire(m, "enable", self.o.ready | ~self.o.valid)
        issues, passes = Signal(), Signal(range(3))
        retires = valid_after(m, "valid", issues, READ_STAGES + sizes.butterfly.latency)
        reading = _Progress(m, "reading", self, degree, issues)
        writing = _Progress(m, "writing", self, degree, retires)

        # A pass needs the one two before it. Only a very short polynomial ever waits for that.
        may_issue = wire(m, "may_issue", ~reading.opens | ~passes[1])
        m.d.comb += issues.eq(may_issue & (self.i.valid | ~reading.is_first))
        m.d.comb += self.i.ready.eq(enable & may_issue & reading.is_first)
        with m.If((issues & reading.opens) != writing.ends_part):
            m.d.sync += passes.eq(Mux(writing.ends_part, passes - 1, passes + 1))

        table = Ram(m, "twiddles", sizes.width, sizes.degree)
        table.write(self.twiddle.valid, self.twiddle.index, self.twiddle.value)
        above = wire(m, "levels_above", (self.settings.log_degree - reading.log_span).as_unsigned())
        mirror, twiddles = Cat(above > bit for bit in range(sizes.levels)), []
        for k in range(2):
            # The inverse reads the forward table mirrored within each stage (see `Butterfly`).
            number = Cat(Const(k, 1), reading.beat)
            if self.inverse:
                place = mirror ^ number >> reading.log_span
            else:
                place = (degree[1:] | number) >> reading.log_span
            twiddles.append(table.read(place[: sizes.levels]))

        buffer = PolynomialBuffer(m, sizes.width, 2 * sizes.beats)
        from_input = register(m, "from_input", reading.is_first)
        words = [
            wire(m, f"word{k}", Mux(from_input, register(m, f"input{k}", self.i.payload[k]), word))
            for k, word in enumerate(buffer.read(reading.row, reading.distance))
        ]
        words = _paired(m, "operand", register(m, "within", reading.within_lines), words)
        words, twiddles = registered(m, "operands", words), registered(m, "twiddles", twiddles)
        results = self.butterflies(m, words, twiddles, inverse=self.inverse)
        results = _paired(m, "result", writing.within_lines, results)
        buffer.write(retires, writing.row, writing.distance, results)
        m.d.comb += [self.o.payload.eq(Cat(results)), self.o.valid.eq(retires & writing.is_last)]
        return EnableInserter(enable)(m)


class Bank(Block):
    """`count` iterative modules. Pairs of polynomials go to each in turn, and leave in order."""

    def __init__(self, sizes: Sizes, count: int, *, inverse: bool) -> None:
        self.count, self.inverse = count, inverse
        super().__init__(sizes, twiddle=In(sizes.twiddle))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        degree, bits = self.degree_now(m), max(1, (self.count - 1).bit_length())

        def turn(name: str, port: Any) -> Value:
            place = Place(m, name, degree, fires(port))
            return counter(m, f"{name}_turn", bits, place.ends, self.count)[0]

        filling, emptying = turn("filling", self.i), turn("emptying", self.o)
        modules = [Iterative(self.sizes, inverse=self.inverse) for _ in range(self.count)]
        for number, module in enumerate(modules):
            m.submodules[f"module{number}"] = module
            m.d.comb += [
                module.settings.eq(self.settings),
                module.twiddle.eq(self.twiddle),
                module.i.payload.eq(self.i.payload),
                module.i.valid.eq(self.i.valid & (filling == number)),
                module.o.ready.eq(self.o.ready & (emptying == number)),
            ]
        payloads = [module.o.payload.as_value() for module in modules]
        m.d.comb += [
            self.i.ready.eq(select(m, "ready", filling, [module.i.ready for module in modules])),
            self.o.valid.eq(select(m, "valid", emptying, [module.o.valid for module in modules])),
            self.o.payload.eq(select(m, "payload", emptying, payloads)),
        ]
        return m
