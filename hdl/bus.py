"""The bridge between a core's memory port and AXI4's pins. docs/bus.md has the rules it keeps."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from .memory import WIDEST, Axi, Tally, axi_ports, longest_burst
from .pipeline import register, wire
from .streams import Fifo, Skid, link

#: The beats that a buffered port may have asked for and not passed on: one block RAM's depth.
READ_BUFFER = 512
#: The cycles that a buffer adds to a read, and to a write beside its burst's length.
BUFFER_LATENCY = 2
#: The first response to a read and to a write that was not OKAY, or 0.
ERROR = data.StructLayout({"read": 2, "write": 2})
RESPONSES = "OKAY", "EXOKAY", "SLVERR", "DECERR"
#: One ID keeps the order. The memory is normal and unbuffered, so a write's response comes from
#: its destination. Accesses are unprivileged, non-secure data. Each is a width and a value.
_ATTRIBUTES = {"id": (1, 0), "cache": (4, 0b0010), "prot": (3, 0b010)}
_WHOLE_BURSTS = 32


def port_count(width: int) -> int:
    """The AXI4 ports that carry beats of so many bits."""
    return -(-width // WIDEST)


def pins(width: int) -> dict[str, tuple[str, int]]:
    """The direction and width of each signal of one of those ports."""
    signals = axi_ports(min(width, WIDEST))
    for channel in ("ar", "aw"):
        signals |= {channel + name: ("output", bits) for name, (bits, _) in _ATTRIBUTES.items()}
    for channel in "rb":
        signals |= {f"{channel}id": ("input", 1), f"{channel}resp": ("input", 2)}
    return signals


def prefixes(width: int, pattern: str) -> list[str]:
    """Each port's name. `pattern` has braces for its number, which a single port does without."""
    count = port_count(width)
    return [pattern.format(number if count > 1 else "") for number in range(count)]


def signature(width: int) -> wiring.Signature:
    """`pins`, from the master's side."""
    flows = {"input": In, "output": Out}
    return wiring.Signature({name: flows[way](bits) for name, (way, bits) in pins(width).items()})


def request(bus: Any, channel: str) -> Value:
    """What a core says of a burst on "ar" or "aw"."""
    return Cat(getattr(bus, channel + name) for name in ("addr", "len", "size", "burst"))


class _Buffers(wiring.Component):
    """Asks for a read only with room for all its beats, and for a write only with them all.

    So no transaction waits for another, and a memory may serve them one at a time in any order.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__({"core": In(Axi(width)), "memory": Out(Axi(width))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._read(m, self.core, self.memory)
        self._write(m, self.core, self.memory)
        return m

    def _read(self, m: Module, core: Any, bus: Any) -> None:
        m.submodules.read_beats = beats = Fifo(self.width + 1, READ_BUFFER)
        m.submodules.read_skid = skid = Skid(self.width + 1)
        link(m, beats.o, skid.i)
        # The room beyond a longest burst. Its sign is a register, where a comparison would not be.
        spare = READ_BUFFER - longest_burst(self.width)
        room, freed = Signal(signed(READ_BUFFER.bit_length()), init=spare), Signal()
        # The complement of a length is minus its beats.
        asked = Mux(bus.arvalid & bus.arready, ~Cat(core.arlen, Const(0, len(room) - 8)), 0)
        m.d.sync += room.eq((Cat(1, room) + Cat(freed, asked))[1:])
        m.d.sync += freed.eq(core.rvalid & core.rready)
        m.d.comb += [
            request(bus, "ar").eq(request(core, "ar")),
            bus.arvalid.eq(core.arvalid & ~room[-1]),
            core.arready.eq(bus.arready & ~room[-1]),
            beats.i.payload.eq(Cat(bus.rdata, bus.rlast)),
            beats.i.valid.eq(bus.rvalid),
            bus.rready.eq(1),
            Cat(core.rdata, core.rlast).eq(skid.o.payload),
            core.rvalid.eq(skid.o.valid),
            skid.o.ready.eq(core.rready),
        ]

    def _write(self, m: Module, core: Any, bus: Any) -> None:
        """A burst's address is taken with its last beat, so each one in `bursts` is whole."""
        beat = Cat(core.wdata, core.wstrb)
        m.submodules.write_beats = beats = Fifo(len(beat), longest_burst(self.width))
        # A block RAM would give `wlast` too late in the cycle, so it has a queue of its own.
        m.submodules.write_ends = ends = Fifo(1, beats.depth)
        m.d.comb += [ends.i.payload.eq(core.wlast), ends.i.valid.eq(beats.i.valid)]
        m.d.comb += [bus.wlast.eq(ends.o.payload), ends.o.ready.eq(beats.o.ready)]
        m.submodules.bursts = bursts = Fifo(len(request(core, "aw")), _WHOLE_BURSTS)
        # A queue holds one more than its depth, so there is still room a cycle after this says so.
        has_room = register(m, "has_room", Cat(x.level < x.depth for x in (beats, bursts)).all())
        m.d.comb += [
            core.wready.eq(has_room & core.awvalid),
            core.awready.eq(beats.i.valid & core.wlast),
            beats.i.payload.eq(beat),
            beats.i.valid.eq(core.wvalid & core.wready),
            bursts.i.payload.eq(request(core, "aw")),
            bursts.i.valid.eq(core.awready),
        ]
        addressed, sent = Signal(), Signal()
        is_addressed = wire(m, "is_addressed", addressed | bus.awvalid & bus.awready)
        is_sent = wire(m, "is_sent", sent | bus.wvalid & bus.wready & bus.wlast)
        m.d.sync += [addressed.eq(is_addressed & ~is_sent), sent.eq(is_sent & ~is_addressed)]
        m.d.comb += [
            request(bus, "aw").eq(bursts.o.payload),
            bus.awvalid.eq(bursts.o.valid & ~addressed),
            Cat(bus.wdata, bus.wstrb).eq(beats.o.payload),
            bus.wvalid.eq(bursts.o.valid & ~sent),
            beats.o.ready.eq(bus.wvalid & bus.wready),
            bursts.o.ready.eq(is_addressed & is_sent),
            core.bvalid.eq(bus.bvalid),
            bus.bready.eq(core.bready),
        ]


class _Stripes(wiring.Component):
    """Port k carries bits 1,024 k and up of each beat, at that beat's number in its own memory.

    While the ports keep step it adds no cycle. One that runs ahead waits for the others.
    """

    def __init__(self, width: int) -> None:
        self.count = port_count(width)
        super().__init__({"core": In(Axi(width)), "ports": Out(Axi(WIDEST)).array(self.count)})

    def elaborate(self, platform: object) -> Module:
        m, core = Module(), self.core
        for channel in ("ar", "aw", "w"):
            valid, taken = getattr(core, f"{channel}valid"), Signal(self.count, name=channel)
            done = wire(m, f"{channel}_done", taken | self._each(f"{channel}ready"))
            m.d.comb += self._each(f"{channel}valid").eq(Mux(valid, ~taken, 0))
            m.d.comb += getattr(core, f"{channel}ready").eq(done.all())
            m.d.sync += taken.eq(Mux(valid & ~done.all(), done, 0))
        m.d.comb += [self._each("wdata").eq(core.wdata), self._each("wstrb").eq(core.wstrb)]
        for port in self.ports:
            m.d.comb += port.wlast.eq(core.wlast)
            for channel in ("ar", "aw"):
                m.d.comb += request(port, channel).eq(request(core, channel))
                address = getattr(core, f"{channel}addr")[self.count.bit_length() - 1 :]
                m.d.comb += getattr(port, f"{channel}addr").eq(address)
        self._join_reads(m)
        self._join_answers(m)
        return m

    def _each(self, name: str) -> Value:
        return Cat(getattr(port, name) for port in self.ports)

    def _join_reads(self, m: Module) -> None:
        """AXI allows no path from a valid to a ready, so an early beat waits in a register."""
        core, held = self.core, Signal(self.count)
        present = wire(m, "present", held | self._each("rvalid"))
        m.d.comb += [self._each("rready").eq(~held), core.rvalid.eq(present.all())]
        m.d.sync += held.eq(Mux(core.rvalid & core.rready, 0, present))
        for number, port in enumerate(self.ports):
            early = Signal(WIDEST + 1, name=f"early{number}", reset_less=True)
            beat = wire(m, f"beat{number}", Mux(held[number], early, Cat(port.rdata, port.rlast)))
            m.d.sync += early.eq(beat)
            m.d.comb += core.rdata.word_select(number, WIDEST).eq(beat)
        m.d.comb += core.rlast.eq(beat[-1])

    def _join_answers(self, m: Module) -> None:
        core, present = self.core, []
        for number, port in enumerate(self.ports):
            arrives = port.bvalid & port.bready
            ahead = Tally(m, f"ahead{number}", arrives, core.bvalid & core.bready)
            m.d.comb += port.bready.eq(ahead.has_room)
            present.append(ahead.any | port.bvalid)
        m.d.comb += core.bvalid.eq(Cat(present).all())


class Bridge(wiring.Component):
    """Makes legal AXI4 masters, `ports`, of the `Axi` on `core`. `error` holds until a reset."""

    def __init__(self, port: Axi) -> None:
        self.width, self.buffered = port.width, port.buffered
        ports = Out(signature(port.width)).array(port_count(port.width))
        super().__init__({"core": In(port), "ports": ports, "error": Out(ERROR)})

    def elaborate(self, platform: object) -> Module:
        m, width = Module(), min(self.width, WIDEST)
        masters: Sequence[Any] = [wiring.flipped(self.core)]
        if len(self.ports) > 1:
            m.submodules.stripes = stripes = _Stripes(self.width)
            wiring.connect(m, masters[0], stripes.core)
            masters = stripes.ports
        for number, (master, port) in enumerate(zip(masters, self.ports, strict=True)):
            if self.buffered:
                m.submodules[f"buffers{number}"] = buffers = _Buffers(width)
                wiring.connect(m, master, buffers.core)
                master = buffers.memory
            for name, (way, _) in axi_ports(width).items():
                inner, outer = getattr(master, name), getattr(port, name)
                m.d.comb += inner.eq(outer) if way == "input" else outer.eq(inner)
            for channel in ("ar", "aw"):
                m.d.comb += [getattr(port, channel + x).eq(y) for x, (_, y) in _ATTRIBUTES.items()]
            for error, valid, code in (
                (self.error.read, port.rvalid, port.rresp),
                (self.error.write, port.bvalid, port.bresp),
            ):
                with m.If(valid & (code != 0) & (error == 0)):
                    m.d.sync += error.eq(code)
        return m


class Isolator(wiring.Component):
    """Lets one master be reset while its memory is not. It adds a cycle to each request.

    AXI lets no transaction end early, and no valid fall before its ready. So from the cycle in
    which `closed` rises, the core may only finish what it has already offered. An open write burst
    is filled with beats that have no strobes, and responses are dropped. The core may be reset once
    the port is `quiet`, together with `forgets`. It must offer a write's address without waiting
    for its data to be taken.
    """

    def __init__(self, width: int) -> None:
        self.width, port = width, signature(width)
        flags = {"closed": In(1), "forgets": In(1), "quiet": Out(1)}
        super().__init__({"core": In(port), "memory": Out(port), **flags})

    def _registered(self, m: Module) -> Any:
        """The core's port behind registers, so that no path joins its logic to the isolator's."""
        core, port = self.core, signature(self.width).create(path=("registered",))
        wiring.connect(m, wiring.flipped(core), wiring.flipped(port))
        for channel in ("ar", "aw", "w"):
            before, after = (
                Cat(x.wdata, x.wstrb, x.wlast) if channel == "w" else request(x, channel)
                for x in (core, port)
            )
            skid, valid, ready = (
                Skid(len(before), registered=True),
                f"{channel}valid",
                f"{channel}ready",
            )
            m.submodules[f"{channel}_skid"] = ResetInserter(self.forgets)(skid)
            m.d.comb += [skid.i.payload.eq(before), after.eq(skid.o.payload)]
            m.d.comb += [
                skid.i.valid.eq(getattr(core, valid)),
                getattr(core, ready).eq(skid.i.ready),
            ]
            m.d.comb += [
                getattr(port, valid).eq(skid.o.valid),
                skid.o.ready.eq(getattr(port, ready)),
            ]
        return port

    def elaborate(self, platform: object) -> Module:
        m, bus = Module(), self.memory
        core = self._registered(m)
        for name, (way, _) in pins(self.width).items():
            inner, outer = getattr(core, name), getattr(bus, name)
            m.d.comb += inner.eq(outer) if way == "input" else outer.eq(inner)
        offered, fires = {}, {}
        for channel in ("ar", "aw", "w"):
            valid, ready = getattr(bus, f"{channel}valid"), getattr(bus, f"{channel}ready")
            fires[channel] = wire(m, f"{channel}_fires", valid & ready)
            offered[channel] = Signal(name=f"{channel}_offered")
            m.d.sync += offered[channel].eq(valid & ~ready)
        reads = Tally(m, "reads", fires["ar"], bus.rvalid & bus.rready & bus.rlast)
        writes = Tally(m, "writes", fires["aw"], bus.bvalid & bus.bready)

        def admit(channel: str, is_allowed: Value) -> None:
            passes = wire(m, f"{channel}_passes", offered[channel] | is_allowed & ~self.closed)
            valid, ready = f"{channel}valid", f"{channel}ready"
            m.d.comb += getattr(bus, valid).eq(getattr(core, valid) & passes)
            m.d.comb += getattr(core, ready).eq(getattr(bus, ready) & passes)

        # One write burst is open at a time, from its address's first cycle to its last beat.
        is_open, left = Signal(), Signal(8)
        opens = wire(m, "opens", bus.awvalid & ~offered["aw"])
        admit("ar", reads.has_room)
        admit("aw", writes.has_room & ~is_open)
        admit("w", is_open | opens)
        m.d.sync += is_open.eq((is_open | opens) & ~(fires["w"] & bus.wlast))
        remaining = wire(m, "remaining", Mux(is_open, left, core.awlen))
        m.d.sync += left.eq(Mux(fires["w"], remaining - 1, remaining))
        # A beat on offer may come straight from a stream that the host is about to drop.
        beat = Cat(bus.wdata, bus.wstrb)
        kept = register(m, "kept", Mux(bus.wvalid & ~bus.wready, beat, 0))
        with m.If(self.closed):
            m.d.comb += [bus.wvalid.eq(is_open), bus.wlast.eq(left == 0), beat.eq(kept)]
            m.d.comb += [bus.rready.eq(1), bus.bready.eq(1), core.rvalid.eq(0), core.bvalid.eq(0)]
        pending = Cat(reads.any, writes.any, is_open, offered["ar"], offered["aw"])
        m.d.sync += self.quiet.eq(self.closed & ~pending.any())
        return m
