"""Moves between the host, device memory, the scratchpad and the controller's key memory."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..memory import Axi, Movers
from ..pipeline import wire
from .isa import BUS, KEY_ROWS, SLOTS, WORD, Move, Sizes
from .scratchpad import RowReader, place_words, read_port, unit, write_port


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
        wiring.connect(m, reader.port, wiring.flipped(self.read))
        from_rows = wire(m, "from_rows", order.operation == Move.SPM_ST)
        to_rows = wire(m, "to_rows", order.operation == Move.SPM_LD)
        to_key = wire(m, "to_key", order.operation == Move.INIT)
        to_memory = wire(m, "to_memory", ~to_rows & ~to_key)

        beats = wire(m, "beats", order.length * order.beats)
        starts = wire(m, "starts", self.start & (order.operation != Move.NOP) & (beats != 0))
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
        ends_row = wire(m, "ends_row", beat + 1 == order.beats)
        valid = wire(m, "valid", Mux(from_rows, reader.o.valid, movers.read_data.valid))
        ready = wire(m, "ready", Mux(to_rows, write.ready, to_key | movers.write_data.ready))
        arrived = movers.read_data.payload
        m.d.comb += [movers.read_data.ready.eq(ready), reader.o.ready.eq(ready & ends_row)]
        m.d.comb += movers.write_data.valid.eq(valid & to_memory)
        m.d.comb += movers.write_data.payload.eq(
            Mux(from_rows, reader.o.payload.word_select(beat, BUS), arrived)
        )
        m.d.comb += [write.valid.eq(valid & to_rows), write.row.eq(order.out + row)]
        m.d.comb += place_words(write, arrived, beat)

        gathered = Signal(BUS * self.sizes.quarter_beats, reset_less=True)
        m.d.comb += self.key.eq(gathered)
        m.d.sync += [self.key_valid.eq(valid & to_key & ends_row), self.key_row.eq(row)]
        with m.If(self.start):
            m.d.sync += [row.eq(0), is_moving.eq(starts)]
        with m.Elif(valid & ready):
            m.d.sync += [beat.eq(Mux(ends_row, 0, beat + 1)), row.eq(row + ends_row)]
            m.d.sync += is_moving.eq(~ends_row | (row + 1 != order.length))
            m.d.sync += gathered.eq(Cat(gathered[BUS:], arrived))
        m.d.comb += self.busy.eq(is_moving | ~movers.written)
        return m
