"""An AXI4 port to external memory, and the two movers that stream through it."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from . import rules
from .pipeline import wire

#: A span's address counts beats. The port's own addresses count bytes, as AXI's do.
SPAN = data.StructLayout({"address": 32, "beats": 32})
_ADDRESS_BITS = 48
_WIDEST = 1024
_INCREMENTING = 1


def axi_ports(width: int) -> dict[str, tuple[str, int]]:
    """The master's side: each signal's direction and width."""
    ports: dict[str, tuple[str, int]] = {}
    for channel in ("ar", "aw"):
        sizes = {"addr": _ADDRESS_BITS, "len": 8, "size": 3, "burst": 2, "valid": 1}
        ports |= {channel + name: ("output", bits) for name, bits in sizes.items()}
    sent = {"wdata": width, "wstrb": width // 8, "wlast": 1, "wvalid": 1, "rready": 1, "bready": 1}
    received = {"arready": 1, "awready": 1, "wready": 1, "bvalid": 1}
    received |= {"rdata": width, "rlast": 1, "rvalid": 1}
    ports |= {name: ("output", bits) for name, bits in sent.items()}
    return ports | {name: ("input", bits) for name, bits in received.items()}


class Axi(wiring.Signature):
    """An AXI4 master with one ID, whole beats and incrementing bursts.

    A core that uses external memory has the member `memory: Out(Axi(width))`. A port wider than
    AXI's 1,024 bits stands for that many channels in step, as on HBM.
    """

    def __init__(self, width: int) -> None:
        self.width = rules.power_of_two("memory width", width, 32, 1 << 15)
        flows = {"input": In, "output": Out}
        super().__init__({name: flows[way](bits) for name, (way, bits) in axi_ports(width).items()})


def longest_burst(width: int) -> int:
    """In beats. AXI allows 256, and no burst may cross a 4 KiB boundary."""
    return min(256, 4096 * 8 // min(width, _WIDEST))


def _bursts(m: Module, name: str, spans: stream.Interface, width: int, go: Value) -> list[Value]:
    """Cut spans into bursts: whether there is one, its address and length. `go` takes it."""
    longest = longest_burst(width)
    address, left = Signal(32, name=f"{name}_address"), Signal(32, name=f"{name}_left")
    room = wire(m, f"{name}_room", (longest - address[: longest.bit_length() - 1])[:9])
    last = wire(m, f"{name}_last", left <= room)
    beats = wire(m, f"{name}_beats", Mux(last, left[:9], room))
    m.d.comb += spans.ready.eq((left == 0) | go & last)
    with m.If(spans.valid & spans.ready):
        m.d.sync += [address.eq(spans.payload.address), left.eq(spans.payload.beats)]
    with m.Elif(go):
        m.d.sync += [address.eq(address + beats), left.eq(left - beats)]
    return [left != 0, address.shift_left((width // 8).bit_length() - 1), (beats - 1)[:8]]


def _describe(m: Module, bus: wiring.PureInterface, channel: str, width: int) -> None:
    size = (min(width, _WIDEST) // 8).bit_length() - 1
    m.d.comb += getattr(bus, f"{channel}size").eq(size)
    m.d.comb += getattr(bus, f"{channel}burst").eq(_INCREMENTING)


class Movers(wiring.Component):
    """Reads and writes spans of external memory as streams, a beat a cycle in each direction.

    The beats of each span of `reads` come out of `read_data`, in order, and requests run ahead of
    the data as far as the memory lets them. Each span of `writes` takes its beats from
    `write_data`. `written` is high when every accepted write has been acknowledged: wait for it
    before reading those beats back, or telling the host.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(
            {
                "memory": Out(Axi(width)),
                "reads": In(stream.Signature(SPAN)),
                "read_data": Out(stream.Signature(width)),
                "writes": In(stream.Signature(SPAN)),
                "write_data": In(stream.Signature(width)),
                "written": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._read(m)
        self._write(m)
        return m

    def _read(self, m: Module) -> None:
        bus = self.memory
        _describe(m, bus, "ar", self.width)
        valid, address, length = _bursts(
            m, "read", self.reads, self.width, bus.arvalid & bus.arready
        )
        m.d.comb += [bus.arvalid.eq(valid), bus.araddr.eq(address), bus.arlen.eq(length)]
        m.d.comb += [self.read_data.payload.eq(bus.rdata), self.read_data.valid.eq(bus.rvalid)]
        m.d.comb += bus.rready.eq(self.read_data.ready)

    def _write(self, m: Module) -> None:
        bus, source = self.memory, self.write_data
        _describe(m, bus, "aw", self.width)
        left, unanswered = Signal(9, name="burst_left"), Signal(16, name="unanswered")
        beat = wire(m, "write_beat", bus.wvalid & bus.wready)
        # A burst's data does not wait for its address to be taken, as AXI demands.
        start = Signal(name="start_burst")
        valid, address, length = _bursts(m, "write", self.writes, self.width, start)
        is_free = (~bus.awvalid | bus.awready) & ((left == 0) | beat & bus.wlast)
        m.d.comb += start.eq(valid & is_free)
        with m.If(start):
            m.d.sync += [bus.awvalid.eq(1), bus.awaddr.eq(address), bus.awlen.eq(length)]
            m.d.sync += left.eq(length + 1)
        with m.Else():
            m.d.sync += [bus.awvalid.eq(bus.awvalid & ~bus.awready), left.eq(left - beat)]
        m.d.comb += [bus.wdata.eq(source.payload), bus.wstrb.eq(-1), bus.wlast.eq(left == 1)]
        m.d.comb += bus.wvalid.eq(source.valid & (left != 0))
        m.d.comb += [source.ready.eq(bus.wready & (left != 0)), bus.bready.eq(1)]
        m.d.sync += unanswered.eq(unanswered + start - bus.bvalid)
        m.d.comb += self.written.eq(~valid & (unanswered == 0))
