"""Several narrow compute chains on one memory port that is as wide as all of theirs."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..memory import Axi, longest_burst
from ..pipeline import select, wire
from ..streams import Fifo, Resize, fires, link

#: The longest bursts that each master's buffer holds.
BURSTS_AHEAD = 4
#: The bursts that may await their data.
OUTSTANDING = 64


class SharedPort(wiring.Component):
    """Each of `count` masters reads a beat a cycle. Only the first may write.

    Their bursts must start and end on whole beats of `memory`. The masters ask in turn, and only
    when their buffer has room for a longest burst, so that none holds up another. They count
    beats, and get no `rlast`.
    """

    def __init__(self, width: int, count: int) -> None:
        self.width, self.count, self._shift = width, count, count.bit_length() - 1
        self.depth = BURSTS_AHEAD * longest_burst(width) // count
        members = {"masters": In(Axi(width)).array(count), "memory": Out(Axi(width * count))}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, bus = Module(), self.memory
        for channel in ("ar", "aw"):
            size = getattr(self.masters[0], f"{channel}size") + self._shift
            m.d.comb += getattr(bus, f"{channel}size").eq(Mux(size > 7, 7, size))
        m.d.comb += [bus.arburst.eq(self.masters[0].arburst)]
        self._read(m)
        self._write(m)
        return m

    def _read(self, m: Module) -> None:
        bus, turn = self.memory, Signal(self._shift)
        m.submodules.owners = owners = Fifo(self._shift, OUTSTANDING)
        m.d.comb += [owners.i.payload.eq(turn), owners.i.valid.eq(bus.arvalid & bus.arready)]
        m.d.comb += [bus.rready.eq(owners.o.valid), owners.o.ready.eq(bus.rvalid & bus.rlast)]
        asking = []
        for number, master in enumerate(self.masters):
            m.submodules[f"buffer{number}"] = buffer = Fifo(len(bus.rdata), self.depth)
            m.submodules[f"narrow{number}"] = narrow = Resize(len(bus.rdata), self.width)
            link(m, buffer.o, narrow.i)
            m.d.comb += [
                buffer.i.payload.eq(bus.rdata),
                buffer.i.valid.eq(bus.rvalid & bus.rready & (owners.o.payload == number)),
                master.rdata.eq(narrow.o.payload),
                master.rvalid.eq(narrow.o.valid),
                narrow.o.ready.eq(master.rready),
                master.arready.eq(owners.i.valid & (turn == number)),
            ]
            # The room beyond that burst. Its sign is a register, where a comparison would not be.
            spare = self.depth - self.depth // BURSTS_AHEAD
            room = Signal(signed(self.depth.bit_length() + 1), init=spare, name=f"room{number}")
            beats = wire(m, f"beats{number}", master.arlen[self._shift :] + 1)
            m.d.sync += room.eq(room + fires(buffer.o) - Mux(master.arready, beats, 0))
            asking.append(wire(m, f"asks{number}", master.arvalid & ~room[-1]))
        requests = [Cat(master.araddr, master.arlen[self._shift :]) for master in self.masters]
        m.d.comb += Cat(bus.araddr, bus.arlen).eq(select(m, "request", turn, requests))
        m.d.comb += bus.arvalid.eq(select(m, "asks", turn, asking) & owners.i.ready)
        m.d.sync += turn.eq(turn + (~bus.arvalid | bus.arready))

    def _write(self, m: Module) -> None:
        bus, master = self.memory, self.masters[0]
        m.submodules.widen = widen = Resize(self.width, len(bus.wdata))
        for name in ("awaddr", "awburst", "awvalid", "wlast", "bready"):
            m.d.comb += getattr(bus, name).eq(getattr(master, name))
        m.d.comb += [
            bus.awlen.eq(master.awlen[self._shift :]),
            master.awready.eq(bus.awready),
            master.bvalid.eq(bus.bvalid),
            widen.i.payload.eq(master.wdata),
            widen.i.valid.eq(master.wvalid),
            master.wready.eq(widen.i.ready),
            bus.wdata.eq(widen.o.payload),
            bus.wstrb.eq(-1),
            bus.wvalid.eq(widen.o.valid),
            widen.o.ready.eq(bus.wready),
        ]
