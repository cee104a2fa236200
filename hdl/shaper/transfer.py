"""Moves between the host, device memory, the scratchpad and the controller's key memory."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..memory import Axi, Movers
from ..pipeline import register, valid_after, wire
from ..streams import Skid
from .isa import BUS, KEY_ROWS, SLOTS, WORD, Move, Sizes
from .scratchpad import RowReader, last_step, place_words, read_port, unit, write_port


class Transfer(wiring.Component):
    """`DM.ld/st`, `SPM.ld/st` and `AHE.init`, at one beat a cycle.

    Host and device memory are two ranges of one AXI address space.
    """

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        super().__init__(
            {
                **unit(SLOTS["move"]),
                "memory": Out(Axi(BUS)),
                "read": Out(read_port(sizes)),
                "write": Out(write_port(sizes)),
                "key": Out(sizes.geometry.quarter),
                "key_row": Out(range(KEY_ROWS + sizes.table_rows)),
                "key_valid": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, order, write = Module(), self.instruction, self.write
        m.submodules.movers = movers = Movers(BUS)
        m.submodules.reader = reader = RowReader(self.sizes)
        wiring.connect(m, wiring.flipped(self.memory), movers.memory)
        m.submodules.leaving = leaving = Skid(BUS, registered=True)
        wiring.connect(m, leaving.o, movers.write_data)
        wiring.connect(m, reader.port, wiring.flipped(self.read))
        from_rows = register(m, "from_rows", order.operation == Move.SPM_ST)
        to_rows = register(m, "to_rows", order.operation == Move.SPM_LD)
        to_key = register(m, "to_key", order.operation == Move.INIT)
        to_memory = wire(m, "to_memory", ~to_rows & ~to_key)

        beats = register(m, "beats", order.length * order.beats)
        has_work = (order.operation != Move.NOP) & (order.length != 0) & (order.beats != 0)
        starts = valid_after(m, "starts", self.start & has_work, 1)
        for spans, address, is_used in (
            (movers.reads, order.x, ~from_rows),
            (movers.writes, order.out, to_memory),
        ):
            m.d.comb += [spans.payload.address.eq(address), spans.payload.beats.eq(beats)]
            m.d.comb += spans.valid.eq(starts & is_used)
        m.d.comb += [reader.start.eq(starts & from_rows), reader.row.eq(order.x)]
        m.d.comb += reader.count.eq(order.length)

        row, is_moving = Signal.like(order.length), Signal()
        beat = Signal(range(self.sizes.row_words * WORD // BUS))
        ends_row = wire(
            m, "ends_row", beat == register(m, "last_beat", (order.beats - 1)[: len(beat)])
        )
        # The integer engines wait for this port, so its requests come from registers.
        placed = Cat(movers.read_data.payload, beat, (order.out + row)[: len(write.row)])
        m.submodules.placing = placing = Skid(len(placed), registered=True)
        valid = wire(m, "valid", Mux(from_rows, reader.o.valid, movers.read_data.valid))
        ready = wire(m, "ready", Mux(to_rows, placing.i.ready, to_key | leaving.i.ready))
        arrived = movers.read_data.payload
        m.d.comb += [movers.read_data.ready.eq(ready), reader.o.ready.eq(ready & ends_row)]
        m.d.comb += leaving.i.valid.eq(valid & to_memory)
        m.d.comb += leaving.i.payload.eq(
            Mux(from_rows, reader.o.payload.word_select(beat, BUS), arrived)
        )
        m.d.comb += placing.i.payload.eq(placed)
        m.d.comb += placing.i.valid.eq(movers.read_data.valid & to_rows)
        words, place = Signal(BUS), Signal.like(beat)
        m.d.comb += Cat(words, place, write.row).eq(placing.o.payload)
        m.d.comb += [write.valid.eq(placing.o.valid), placing.o.ready.eq(write.ready)]
        m.d.comb += place_words(write, words, place)

        gathered = Signal(BUS * self.sizes.quarter_beats, reset_less=True)
        m.d.comb += self.key.eq(gathered)
        m.d.sync += [self.key_valid.eq(valid & to_key & ends_row), self.key_row.eq(row)]
        is_last_row = last_step(m, "rows", starts, valid & ready & ends_row, order.length, 1)
        with m.If(starts):
            m.d.sync += [row.eq(0), is_moving.eq(1)]
        with m.Elif(valid & ready):
            m.d.sync += beat.eq(Mux(ends_row, 0, beat + 1))
            with m.If(ends_row):
                m.d.sync += [row.eq(row + 1), is_moving.eq(~is_last_row)]
            m.d.sync += gathered.eq(Cat(gathered[BUS:], arrived))
        m.d.comb += self.busy.eq(starts | is_moving | write.valid | ~movers.written)
        return m
