"""Automorphisms: HFAuto (Section III-B and Fig. 6), and the Auto baseline of Table VIII.

Both take a polynomial as R rows of C = `lanes` words, and give x(X^g) the same way. With
`transformed` they work on NTT values in bit-reversed order, where there are no signs.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .. import rules
from ..arithmetic import MAX_WIDTH
from ..pipeline import add_or_subtract, lane_ram, register, select, valid_after, wire
from ..switches import mirrored, routed, routing_latency


def _negated(word: Value, modulus: Value) -> Value:
    return Mux(word == 0, 0, (modulus - word)[: len(word)])


class _Automorphism(wiring.Component):
    """One buffer, which is filled and then emptied. The degree is a setting, from `lanes` up."""

    #: Whether it finds where each coefficient goes. Otherwise it finds where each comes from.
    scatters: bool

    def __init__(self, *, degree: int = 1024, width: int = 32, lanes: int = 8) -> None:
        self.lanes = rules.power_of_two("lanes", lanes, 2, 512)
        self.degree = rules.power_of_two("degree", degree, 2 * lanes, 1 << 17)
        self.width = rules.in_range("width", width, 2, MAX_WIDTH)
        self.patience = degree
        self._bits, self._lane_bits = degree.bit_length() - 1, lanes.bit_length() - 1
        self._row_bits = self._bits - self._lane_bits
        row = stream.Signature(data.ArrayLayout(width, lanes))
        settings = {"modulus": In(width), "exponent": In(self._bits + 1), "transformed": In(1)}
        settings["log_degree"] = In(range(self._bits + 1))
        super().__init__({**settings, "i": In(row), "o": Out(row)})

    def settings(
        self, modulus: int, degree: int, exponent: int, transformed: bool
    ) -> dict[str, int]:
        """Coefficients move by g, and values by its inverse."""
        power = 1 if self.scatters != transformed else -1
        return {
            "modulus": modulus % (1 << self.width),
            "exponent": pow(exponent, power, 2 * degree),
            "transformed": int(transformed),
            "log_degree": degree.bit_length() - 1,
        }

    def cycles(self, degree: int) -> int:
        """From a polynomial's first beat in to its last beat out, both included."""
        raise NotImplementedError

    def _memory(self, m: Module, name: str, bits: int) -> tuple[Any, Any]:
        m.submodules[name] = memory = lane_ram(bits, 1 << self._row_bits)
        return memory.write_port(), memory.read_port()

    def _fill(self, m: Module, emptied: Value) -> tuple[Value, Value, Value]:
        """Whether a row arrives, its number, and the last row's number."""
        last = register(m, "last_row", ((1 << self.log_degree) - 1)[self._lane_bits : self._bits])
        row, is_full = Signal(self._row_bits), Signal()
        m.d.comb += self.i.ready.eq(~is_full)
        beat = wire(m, "beat", self.i.valid & ~is_full)
        with m.If(beat):
            m.d.sync += [row.eq((row + 1) & last), is_full.eq(row == last)]
        with m.Elif(emptied):
            m.d.sync += is_full.eq(0)
        return beat, row, last

    def _place_of_value(self, m: Module, index: Value) -> Value:
        """exponent rev(index) + (exponent - 1)/2, two cycles later.

        A shorter polynomial's reversed index stands in the top bits, and so does the result.
        """
        half = register(
            m, "half", self.exponent[1:] << (self._bits - self.log_degree).as_unsigned()
        )
        product = register(m, "place_product", (self.exponent * index[::-1])[: self._bits])
        return register(m, "place", (product + half)[: self._bits])


class HfAuto(_Automorphism):
    """The automorphism at one row a cycle: 2 R + 10 cycles at 512 lanes.

    With v_j = floor(j g / C), word (i, j) is negated if (i g + v_j) mod 2R is R or more, a step
    that the paper's stages omit. Each column has its own bank, so writing the word at address
    (i g + v_j) mod R does both the row mapping and the column rotation (stages 1 and 2). Rows are
    read back across the banks (stage 3), and log2(C) layers of switches move column j to j g mod C
    (stage 4). In NTT form whole rows move, and each adds an offset to that last mapping.
    """

    scatters = True
    _WRITE_STAGES = 3

    @staticmethod
    def _routing_latency(lanes: int) -> int:
        return routing_latency(lanes)

    @classmethod
    def cycles_at(cls, degree: int, lanes: int) -> int:
        """`cycles`, also at sizes that it cannot be built at."""
        return 2 * -(-degree // lanes) + cls._WRITE_STAGES + cls._routing_latency(lanes) + 1

    def cycles(self, degree: int) -> int:
        return self.cycles_at(degree, self.lanes)

    def _multiples(self, m: Module) -> list[Value]:
        """j g mod 2N for each column, on one adder each."""

        @cache
        def multiple(j: int) -> Value:
            bits = [1 << place for place in range(self._lane_bits) if j >> place & 1]
            if len(bits) < 2:
                return self.exponent.shift_left(j.bit_length() - 1) if j else Const(0)
            low = sum(bits[: len(bits) // 2])
            return wire(m, f"times{j}", (multiple(low) + multiple(j - low))[: self._bits + 1])

        padding = Const(0, self._bits + 1)
        return [
            register(m, f"multiple{j}", Cat(multiple(j), padding)[: self._bits + 1])
            for j in range(self.lanes)
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        emptied, multiples = Signal(), self._multiples(m)
        beat, row, last = self._fill(m, emptied)
        writing = valid_after(m, "writing", beat, self._WRITE_STAGES)
        is_written = valid_after(m, "written", beat & (row == last), self._WRITE_STAGES)

        times_row = Signal(self._row_bits + 1)  # i g mod 2R
        with m.If(beat):
            m.d.sync += times_row.eq(Mux(row == last, 0, times_row + self.exponent))
        start = register(m, "start", times_row)
        place = self._place_of_value(m, row)
        taken = [register(m, f"taken{j}", word) for j, word in enumerate(self.i.payload)]
        held = [register(m, f"held{j}", word, cycles=2) for j, word in enumerate(taken)]
        sign, reads = register(m, "sign", Mux(self.transformed, 0, last + 1)), []
        # In NTT form, the columns are in bit-reversed order.
        for j, word in enumerate(mirrored(held, self.transformed)):
            target = register(m, f"target{j}", start + multiples[j][self._lane_bits :])
            is_nonzero = register(m, f"nonzero{j}", taken[j].any())
            negates = wire(m, f"negates{j}", (target & sign).any() & is_nonzero)
            # A register's reset clears this copy, so that the subtraction takes one LUT a bit.
            modulus = register(m, f"modulus{j}", Mux(negates, self.modulus, 0))
            word = add_or_subtract(modulus, word, register(m, f"is_negated{j}", negates))
            address = Mux(self.transformed, place[: self._row_bits][::-1], target & last)
            write, read = self._memory(m, f"column{j}", self.width)
            m.d.comb += [write.en.eq(writing), write.data.eq(word)]
            m.d.comb += write.addr.eq(register(m, f"address{j}", address[: self._row_bits]))
            reads.append(read)
        write, offsets = self._memory(m, "offsets", self._lane_bits)
        m.d.comb += write.addr.eq(register(m, "offset_row", place[: self._row_bits][::-1]))
        m.d.comb += [
            write.en.eq(writing),
            write.data.eq(register(m, "offset", place[self._row_bits :])),
        ]

        advance = wire(m, "advance", self.o.ready | ~self.o.valid)
        reading, read_row = Signal(), Signal(self._row_bits)
        for read in (*reads, offsets):
            m.d.comb += [read.addr.eq(read_row), read.en.eq(advance & reading)]
        m.d.comb += emptied.eq(reading & advance & (read_row == last))
        m.d.sync += reading.eq(is_written | reading & ~emptied)
        with m.If(reading & advance):
            m.d.sync += read_row.eq((read_row + 1) & last)
        network = Module()
        m.submodules.network = EnableInserter(advance)(network)
        stages = self._routing_latency(self.lanes) + 1
        m.d.comb += self.o.valid.eq(valid_after(network, "valid", reading, stages))
        # As g is odd, j g + offset differs from j in bit s if (j mod 2^s) g + offset has that bit.
        offset = wire(m, "row_offset", Mux(self.transformed, offsets.data, 0))
        targets = [
            wire(m, f"column_target{j}", (multiple + offset)[: self._lane_bits])
            for j, multiple in enumerate(multiples[: self.lanes // 2])
        ]
        swaps = [
            wire(m, f"swaps{bit}", Cat(target[bit] for target in targets[: 1 << bit]))
            for bit in range(self._lane_bits)
        ]
        m.d.comb += self.o.payload.eq(Cat(self._routed(network, [x.data for x in reads], swaps)))
        return m

    def _routed(self, m: Module, words: Sequence[Value], swaps: Sequence[Value]) -> list[Value]:
        return routed(m, words, swaps, self.transformed)


class Auto(_Automorphism):
    """The automorphism at one index a cycle: R + N + 5 cycles."""

    scatters = False
    _STAGES = 4

    def cycles(self, degree: int) -> int:
        return degree // self.lanes + degree + self._STAGES + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        emptied = Signal()
        beat, row, last_row = self._fill(m, emptied)
        write, read = self._memory(m, "buffer", self.width * self.lanes)
        m.d.comb += [write.addr.eq(row), write.en.eq(beat), write.data.eq(self.i.payload)]

        advance = wire(m, "advance", self.o.ready | ~self.o.valid)
        last = wire(m, "last_index", Cat(Const(-1, self._lane_bits), last_row))
        reading, index, stepped = Signal(), Signal(self._bits), Signal(self._bits + 1)
        ends = wire(m, "ends", reading & (index == last))
        m.d.sync += reading.eq(beat & (row == last_row) | reading & ~(ends & advance))
        with m.If(reading & advance):
            m.d.sync += index.eq((index + 1) & last)
            m.d.sync += stepped.eq(Mux(ends, 0, stepped + self.exponent))

        pipe = Module()
        m.submodules.pipe = EnableInserter(advance)(pipe)
        signed = register(pipe, "signed", stepped, cycles=2)
        source = Mux(self.transformed, self._place_of_value(pipe, index)[::-1], signed & last)
        source = wire(m, "source", source)
        m.d.comb += [read.addr.eq(source[self._lane_bits :]), read.en.eq(advance)]
        m.d.comb += emptied.eq(valid_after(pipe, "ending", ends, 2) & advance)
        lane = register(pipe, "lane", source[: self._lane_bits])
        is_negated = (signed & last + 1).any() & ~self.transformed
        is_negated = register(pipe, "is_negated", is_negated, cycles=2)
        words = [read.data.word_select(j, self.width) for j in range(self.lanes)]
        word = register(pipe, "word", select(m, "word", lane, words))
        gathered = Signal(self.width * self.lanes, reset_less=True)
        with pipe.If(valid_after(pipe, "arriving", reading, self._STAGES)):
            word = Mux(is_negated, _negated(word, self.modulus), word)
            pipe.d.sync += gathered.eq(Cat(gathered[self.width :], word))
        completes = reading & index[: self._lane_bits].all()
        m.d.comb += self.o.valid.eq(valid_after(pipe, "valid", completes, self._STAGES + 1))
        m.d.comb += self.o.payload.eq(gathered)
        return m
