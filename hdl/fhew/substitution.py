"""The substitution block: it buffers a ciphertext, and reads it permuted, once for each digit."""

from amaranth import Cat, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..arithmetic import subtract_mod
from ..pipeline import register, valid_after, wire
from ..streams import fires
from .buffers import Ram
from .common import COUNT_BITS, Block, DigitPlace, Operation, Place, Sizes
from .decomposition import undecomposed


class Substitution(Block):
    """Coefficient j of the result is x[j stride - e], with a sign for each wrap past N.

    That is x(X^k) for stride = 1/k mod 2N, and X^e x for stride 1. ROTATE subtracts x as well.
    Each ciphertext takes one e from `exponents`. The stride is odd, so coefficients j and j + 1
    come from different banks, and j + N/2 comes from the same row as j.
    """

    #: Cycles from a read to its beat.
    latency = 4

    def __init__(self, sizes: Sizes, *, paired: bool) -> None:
        self.paired = paired
        super().__init__(
            sizes,
            exponents=In(stream.Signature(sizes.levels + 1)),
            o=Out(stream.Signature(undecomposed(sizes))),
        )

    def elaborate(self, platform: object) -> Module:
        m, sizes = Module(), self.sizes
        degree, enable = self.degree_now(m), wire(m, "enable", self.o.ready | ~self.o.valid)
        banks = [Ram(m, f"bank{k}", 2 * sizes.width, 4 * sizes.beats) for k in range(2)]
        held, fill_slot, read_slot = Signal(range(3)), Signal(), Signal()

        filling = Place(m, "filling", degree, fires(self.i))
        for k, bank in enumerate(banks):
            row = Cat(filling.beat, filling.part, fill_slot)
            bank.write(fires(self.i), row, Cat(self.i.payload[k], self.i.payload[k + 2]))

        reads = wire(m, "reads", enable & (held != 0) & self.exponents.valid)
        place = DigitPlace(m, self, degree, reads, self.paired)
        done = wire(m, "done", reads & place.last_beat & place.is_last)
        m.d.comb += [self.i.ready.eq(held < 2), self.exponents.ready.eq(done)]
        m.d.sync += held.eq(Mux(filling.ends == done, held, Mux(done, held - 1, held + 1)))
        m.d.sync += [fill_slot.eq(fill_slot ^ filling.ends), read_slot.eq(read_slot ^ done)]

        stride, walked = self.settings.stride, Signal(sizes.levels + 1)
        with m.If(reads):
            m.d.sync += walked.eq(Mux(place.last_beat, 0, walked + 2 * stride))
        first = wire(m, "first_source", (walked - self.exponents.payload)[: len(walked)])
        sources = [first, wire(m, "second_source", (first + stride)[: len(walked)])]
        moved, plain, last_beat = [], [], register(m, "last_beat", self.below_degree(m)[2:])
        for k, bank in enumerate(banks):
            source = Mux(first[0] == k, *sources)
            beat = (source[1:] & last_beat)[: len(place.beat)]
            moved.append(bank.read(Cat(beat, place.part, read_slot), enable))
            plain.append(bank.read(Cat(place.beat, place.part, read_slot), enable))

        path = Module()
        m.submodules.path = EnableInserter(enable)(path)
        m.d.comb += self.o.valid.eq(valid_after(path, "valid", reads, self.latency))
        shift = register(path, "digits", (place.digit * self.settings.digit_bits)[:COUNT_BITS])
        shift = (shift + self.settings.skipped_bits)[:COUNT_BITS]
        m.d.comb += self.o.payload.shift.eq(register(path, "shift", shift, cycles=self.latency - 1))
        for name in ("last_digit", "whole"):
            tag = register(path, name, getattr(place, name), cycles=self.latency)
            m.d.comb += self.o.payload[name].eq(tag)
        m.d.comb += self.o.payload.words.eq(Cat(self._words(path, sources, moved, plain)))
        return m

    def _words(
        self, m: Module, sources: list[Value], moved: list[Value], plain: list[Value]
    ) -> list[Value]:
        settings, width, words = self.settings, self.sizes.width, []
        crossed = register(m, "crossed", sources[0][0])
        sources = [register(m, f"source{k}", source) for k, source in enumerate(sources)]
        rows = [wire(m, f"crossed{k}", Mux(crossed, moved[1 - k], moved[k])) for k in range(2)]
        nonzero = [register(m, "nonzero", Cat(x[:width].any(), x[width:].any())) for x in rows]
        rows = [register(m, f"row{k}", row) for k, row in enumerate(rows)]
        for lane in range(4):
            half, k = divmod(lane, 2)
            # Which quarter of 0..2N the source is in: the half of the row, and then the sign.
            quarter = (sources[k].shift_left(1) >> settings.log_degree) + half * settings.stride[:2]
            quarter = register(m, f"quarter{lane}", quarter[:2])
            word = wire(m, f"word{lane}", Mux(quarter[0], rows[k][width:], rows[k][:width]))
            negates = quarter[1] & nonzero[k].bit_select(quarter[0], 1)
            signed = register(
                m, f"signed{lane}", Mux(negates, settings.modulus - word, word)[:width]
            )
            own = Mux(settings.operation == Operation.ROTATE, plain[k].word_select(half, width), 0)
            own = register(m, f"own{lane}", own, cycles=2)
            change = subtract_mod(m, f"change{lane}", signed, own, settings.modulus)
            words.append(register(m, f"result{lane}", change))
        return words
