"""The vector side of the module processor: arithmetic on samples, extraction and key switching."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from ..pipeline import register, select, wire
from ..product import Product
from ..streams import Resize, fires, link
from .accumulator import WORD_LATENCY
from .common import Context, Digit, gated, held, ram, tags, words_of
from .orders import Opcode
from .ring import RingUnit

_PRODUCT = Product(32, 32)
#: From a beat to its place in the sample.
VECTOR_LATENCY = _PRODUCT.latency + 1


class VectorUnit:
    """One sample, to which a beat of memory times a factor is added each cycle.

    That one data path adds, subtracts, scales and switches keys. The orders that walk through a
    sample or the accumulator take a word every `WORD_LATENCY` + 1 cycles.
    """

    def __init__(self, m: Module, context: Context, start: Value, ring: RingUnit) -> None:
        self._m, self._context, self._start, sizes = m, context, start, context.sizes
        self._order = order = held(m, "order", context.order, start)
        sample = ram(m, "sample", sizes.width, sizes.words // sizes.lanes)
        self._write = sample.write_port()
        self._read = sample.read_port(transparent_for=[self._write])
        self.ready, self.busy = Signal(name="wants_beat"), Signal(name="busy")
        self.write_data = stream.Signature(sizes.width).create()
        #: While the unit is idle, `word` is this word of the sample, `WORD_LATENCY` cycles later.
        self.index = Signal(range(sizes.words), name="index")

        self._left = left = Signal(32, name="left")
        self._fires = wire(m, "fires", self.ready & context.read_data.valid)
        moves = self._fires | fires(self.write_data)
        m.d.sync += left.eq(Mux(start, context.order.beats, left - moves))
        self._position = Signal(range(max(sizes.words, sizes.degree)), name="position")
        index = Mux(self.busy, self._position[: len(self.index)], self.index)
        index, lane_bits = wire(m, "word_index", index), sizes.lane_bits + 2
        m.d.comb += self._read.addr.eq(index[lane_bits:])
        words = words_of(self._read.data, 32)
        self.word = register(m, "word", select(m, "word", index[:lane_bits], words))

        serial = self._walk(ring)
        finished = self._combine(serial) | fires(self.write_data) & (left == 1)
        m.d.sync += self.busy.eq(start | self.busy & ~finished)
        self._store()
        m.submodules.packer = packer = Resize(32, sizes.width)
        packs = self.busy & order.opcode.matches(Opcode.VECTOR_ROT, Opcode.SAMPLE_EXT)
        link(m, serial, packer.i, packs)
        link(m, packer.o, self.write_data, packs)

    def _walk(self, ring: RingUnit) -> stream.Interface:
        """VECTOR_ROT's words, or SAMPLE_EXT's: the body, and the mask reversed and negated."""
        m, order, position = self._m, self._order, self._position
        serial, age = stream.Signature(32).create(), Signal(range(WORD_LATENCY + 1), name="age")
        rotates = order.opcode == Opcode.VECTOR_ROT
        m.d.comb += serial.valid.eq(self.busy & (age == WORD_LATENCY))
        m.d.comb += ring.index.eq(Mux(order.keep, position, -position))
        extracted = Mux(order.keep | (position == 0), ring.word, -ring.word)
        m.d.comb += serial.payload.eq(Mux(rotates, self.word, extracted))
        with m.If(self._start):
            first = self._context.order
            m.d.sync += position.eq(Mux(first.opcode == Opcode.VECTOR_ROT, first.value, 0))
            m.d.sync += [age.eq(0), ring.half.eq(0)]
        with m.Elif(fires(serial)):
            restarts = Mux(rotates, position == self._context.settings.dimension, ~ring.half)
            m.d.sync += [position.eq(Mux(restarts, 0, position + 1)), age.eq(0), ring.half.eq(1)]
        with m.Elif(age != WORD_LATENCY):
            m.d.sync += age.eq(age + 1)
        return serial

    def _combine(self, serial: stream.Interface) -> Value:
        """COMBINE and KEY_SWITCH. Returns whether the last beat is being written."""
        m, order, settings = self._m, self._order, self._context.settings
        switches = wire(m, "switches", order.opcode == Opcode.KEY_SWITCH)
        beat, keeps = Signal.like(self._write.addr, name="beat"), Signal(name="keeps")
        body, has_body = Signal(32, name="body"), Signal(name="has_body")
        word, has_word = Signal(33, name="mask_word"), Signal(name="has_word")
        shift, number = Signal(5, name="shift"), Signal(6, name="digit_number")
        top = wire(m, "top", number == settings.switching_digits)
        ends = wire(m, "ends", self._fires & (beat == settings.sample_beats - 1))
        wanted = (order.opcode == Opcode.COMBINE) | switches & has_word
        m.d.comb += self.ready.eq(wanted & (self._left != 0))
        m.d.sync += beat.eq(Mux(ends, 0, beat + self._fires))
        with m.If(ends):
            m.d.sync += [shift.eq(shift + settings.switching_bits), number.eq(number + 1)]
            m.d.sync += [keeps.eq(1), has_word.eq(~top)]
        with m.If(switches):
            m.d.comb += serial.ready.eq(~has_word | ends & top)
            with m.If(fires(serial) & ~has_body):
                m.d.sync += [body.eq(serial.payload), has_body.eq(1)]
            with m.Elif(fires(serial)):
                m.d.sync += word.eq(serial.payload.as_signed() + settings.switching_offset)
                m.d.sync += [has_word.eq(1), shift.eq(settings.switching_skipped), number.eq(1)]
        with m.If(self._start):
            first = self._context.order
            m.d.sync += keeps.eq(first.keep & (first.opcode == Opcode.COMBINE))
            m.d.sync += [body.eq(0), has_body.eq(0), has_word.eq(0)]

        digit = Digit.at(m, "digit", shift, settings.switching_bits, top).of(word)[:32]
        fields = {"valid": self._fires, "done": self._fires & (self._left == 1), "beat": beat}
        *_, before, now = tags(m, "at", fields | {"keeps": keeps}, VECTOR_LATENCY)
        with m.If(before.valid):
            m.d.comb += self._read.addr.eq(before.beat)
        lanes, sums = gated(m, "lanes", self.busy), []
        factor = register(lanes, "factor", Mux(switches, digit, order.value))
        for lane, stored in enumerate(words_of(self._read.data, 32)):
            x = register(lanes, f"x{lane}", self._context.read_data.payload.word_select(lane, 32))
            fresh = 0 if lane else Mux(now.beat == 0, body, 0)
            total = Mux(now.keeps, stored, fresh) + _PRODUCT.build(lanes, f"term{lane}", x, factor)
            sums.append(total[:32])
        m.d.comb += [self._write.en.eq(now.valid), self._write.addr.eq(now.beat)]
        with m.If(now.valid):
            m.d.comb += self._write.data.eq(Cat(sums))
        return now.done

    def _store(self) -> None:
        m, sink = self._m, self.write_data
        beat, is_read = Signal.like(self._write.addr, name="store_beat"), Signal(name="is_read")
        stores = wire(m, "stores", self.busy & (self._order.opcode == Opcode.STORE))
        following = wire(m, "following", beat + fires(sink))
        m.d.sync += [beat.eq(Mux(stores, following, 0)), is_read.eq(stores)]
        with m.If(stores):
            m.d.comb += self._read.addr.eq(following)
            m.d.comb += [sink.payload.eq(self._read.data), sink.valid.eq(is_read)]
