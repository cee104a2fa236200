"""The secret-sharing unit (Section 3.4): a Keccak generator with its FIFO, and integer engines."""

from amaranth import Cat, EnableInserter, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..keccak import SHAKE, Keccak
from ..pipeline import register, valid_after, wire
from ..product import Product
from ..streams import Fifo, Skid
from .isa import SLOTS, WORD, Integer, Share, Sizes
from .scratchpad import RowReader, last_step, place_words, read_port, unit, write_port

FIFO_WORDS = 512
SEED_WORDS = 4
_PRODUCT = Product(WORD, WORD)
#: From an integer engine's operands to its result.
INTEGER_LATENCY = _PRODUCT.latency + 1


class Generator(wiring.Component):
    """`SS.gen`: the next words of SHAKE-256 of the `seed`, which `reseed` takes.

    The sponge runs ahead of demand while the FIFO has room. A seed lasts for 2^32 - 1 words.
    """

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        seeding = {"seed": In(WORD * SEED_WORDS), "reseed": In(1)}
        super().__init__({**unit(SLOTS["share"]), **seeding, "write": Out(write_port(sizes))})

    def elaborate(self, platform: object) -> Module:
        m, write = Module(), self.write
        sponge, fifo, head = Keccak(), Fifo(WORD, FIFO_WORDS), Skid(WORD, registered=True)
        for name, part in {"sponge": sponge, "fifo": fifo, "head": head}.items():
            m.submodules[name] = ResetInserter(self.reseed)(part)
        wiring.connect(m, sponge.o, fifo.i)
        wiring.connect(m, fifo.o, head.i)

        seed, unsent, beat = Signal.like(self.seed), Signal(range(SEED_WORDS + 2)), sponge.i.payload
        m.d.comb += [beat.word.eq(seed), beat.last.eq(unsent == 1), sponge.i.valid.eq(unsent != 0)]
        m.d.comb += [beat.suffix.eq(SHAKE), beat.words.eq(-1)]
        with m.If(self.reseed):
            m.d.sync += [seed.eq(self.seed), unsent.eq(SEED_WORDS + 1)]
        with m.Elif(sponge.i.valid & sponge.i.ready):
            m.d.sync += [seed.eq(seed[WORD:]), unsent.eq(unsent - 1)]

        order, done = self.instruction, Signal.like(self.instruction.length)
        word_bits = (self.sizes.row_words - 1).bit_length()
        m.d.comb += [
            write.valid.eq(self.busy & head.o.valid),
            head.o.ready.eq(self.busy & write.ready),
        ]
        m.d.comb += write.row.eq(order.out + done[word_bits:])
        m.d.comb += place_words(write, head.o.payload, done[:word_bits])
        is_last = last_step(m, "words", self.start, write.valid & write.ready, order.length, 1)
        with m.If(self.start):
            m.d.sync += [
                done.eq(0),
                self.busy.eq((order.operation != Share.NOP) & (order.length != 0)),
            ]
        with m.Elif(write.valid & write.ready):
            m.d.sync += [done.eq(done + 1), self.busy.eq(~is_last)]
        return m


class IntegerEngines(wiring.Component):
    """`Int.add` and `Int.mul` modulo 2^64, at one word an engine a cycle."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        ports = {"reads": Out(read_port(sizes)).array(2), "write": Out(write_port(sizes))}
        super().__init__(unit(SLOTS["integer"]) | ports)

    def elaborate(self, platform: object) -> Module:
        m, order, write = Module(), self.instruction, self.write
        lanes, row_words = self.sizes.integer_engines, self.sizes.row_words
        word_bits, lane_bits = (row_words - 1).bit_length(), (lanes - 1).bit_length()
        starts = wire(m, "starts", self.start & (order.operation != Integer.NOP))
        taken, written = Signal(word_bits), Signal(len(order.length) + 1)
        advance, readers = wire(m, "advance", ~write.valid | write.ready), []
        for name, port in zip("xy", self.reads, strict=True):
            m.submodules[name] = reader = RowReader(self.sizes)
            wiring.connect(m, reader.port, wiring.flipped(port))
            m.d.comb += [reader.start.eq(starts), reader.row.eq(order[name])]
            m.d.comb += reader.count.eq(order.length + row_words - 1 >> word_bits)
            readers.append(reader.o)
        takes = wire(m, "takes", readers[0].valid & readers[1].valid & advance)
        ends_row = taken[lane_bits:word_bits].all()
        ends_row |= last_step(m, "taken", self.start, takes, order.length, lanes)
        m.d.comb += [rows.ready.eq(takes & ends_row) for rows in readers]

        pipeline, results = Module(), []
        m.submodules.pipeline = EnableInserter(advance)(pipeline)
        part = taken[lane_bits:word_bits]
        xs, ys = (wire(m, "part", rows.payload.word_select(part, WORD * lanes)) for rows in readers)
        for lane in range(lanes):
            x, y = (register(pipeline, "word", words.word_select(lane, WORD)) for words in (xs, ys))
            total = register(pipeline, "sum", (x + y)[:WORD], cycles=_PRODUCT.latency)
            product = _PRODUCT.build(pipeline, "product", x, y)
            results.append(Mux(order.operation == Integer.MUL, product, total))
        m.d.comb += write.valid.eq(valid_after(pipeline, "valid", takes, INTEGER_LATENCY))
        m.d.comb += write.row.eq(order.out + written[word_bits:])
        m.d.comb += place_words(
            write, wire(m, "results", Cat(results)), written[lane_bits:word_bits]
        )
        # The last row keeps its words beyond the length.
        writes = wire(m, "writes", write.valid & write.ready)
        is_last = last_step(m, "written", self.start, writes, order.length, lanes)
        rest = (order.length - 1)[:word_bits]
        within = register(m, "within", Cat(word <= rest for word in range(row_words)))
        with m.If(is_last):
            parts = (written[lane_bits:word_bits] == word // lanes for word in range(row_words))
            m.d.comb += write.words.eq(within & Cat(parts))

        with m.If(takes):
            m.d.sync += taken.eq(taken + lanes)
        with m.If(self.start):
            m.d.sync += [taken.eq(0), written.eq(0), self.busy.eq(starts & (order.length != 0))]
        with m.Elif(writes):
            m.d.sync += [written.eq(written + lanes), self.busy.eq(~is_last)]
        return m
