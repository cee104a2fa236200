"""The scratchpad, and the way in which the slower units share its ports."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import UNINITIALISED, register, valid_after
from ..streams import fires
from .isa import ADDRESS_BITS, WORD, Sizes

_LARGEST_INITIALISED = 1 << 19
_READ_AHEAD = 3


def ram(width: int, depth: int) -> Memory:
    attributes = {UNINITIALISED: 1} if width * depth > _LARGEST_INITIALISED else {}
    return Memory(shape=width, depth=depth, init=[], attrs=attributes)


def read_port(sizes: Sizes) -> wiring.Signature:
    """`data` is the row at `row`, one cycle after `valid` and `ready`."""
    return wiring.Signature(
        {
            "row": Out(ADDRESS_BITS),
            "valid": Out(1),
            "ready": In(1),
            "data": In(WORD * sizes.row_words),
        }
    )


def write_port(sizes: Sizes) -> wiring.Signature:
    """Writes the `words` of `data` whose bits are set, a cycle after `valid` and `ready`."""
    members = {"row": ADDRESS_BITS, "words": sizes.row_words, "data": WORD * sizes.row_words}
    outputs = {name: Out(width) for name, width in members.items()}
    return wiring.Signature({**outputs, "valid": Out(1), "ready": In(1)})


def serve(m: Module, sizes: Sizes, readers: list[list[Any]], writers: list[Any]) -> None:
    """Add the RAM. Each list of `readers` shares a port. In any list, the first to ask wins."""
    m.submodules.scratchpad = memory = ram(WORD * sizes.row_words, sizes.rows)

    def arbitrate(clients: list[Any], *signals: tuple[Signal, str]) -> None:
        for rank, client in reversed(list(enumerate(clients))):
            m.d.comb += client.ready.eq(~Cat(other.valid for other in clients[:rank]).any())
            with m.If(client.valid):
                m.d.comb += [signal.eq(getattr(client, name)) for signal, name in signals]

    write = memory.write_port(granularity=WORD)
    row, words, written = (Signal.like(x) for x in (write.addr, write.en, write.data))
    arbitrate(writers, (row, "row"), (words, "words"), (written, "data"))
    m.d.comb += Cat(write.addr, write.data).eq(register(m, "write", Cat(row, written)))
    m.d.sync += write.en.eq(words)
    for clients in readers:
        read = memory.read_port()
        arbitrate(clients, (read.addr, "row"))
        m.d.comb += [client.data.eq(read.data) for client in clients]


class RowReader(wiring.Component):
    """From `start`, streams `count` rows from `row` on, through a port that others may take."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(
            {
                "start": In(1),
                "row": In(ADDRESS_BITS),
                "count": In(24),
                "port": Out(read_port(sizes)),
                "o": Out(stream.Signature(WORD * sizes.row_words)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, port, left = Module(), self.port, Signal.like(self.count)
        m.submodules.rows = rows = SyncFIFO(width=len(port.data), depth=_READ_AHEAD)
        wiring.connect(m, rows.r_stream, wiring.flipped(self.o))
        m.d.comb += rows.w_en.eq(valid_after(m, "arrives", port.valid & port.ready, 1))
        m.d.comb += rows.w_data.eq(port.data)
        # A bit for each row that is asked for and not yet taken.
        owed, has_rows, asks = Signal(_READ_AHEAD), Signal(), port.valid & port.ready
        m.d.comb += port.valid.eq(has_rows & ~owed[-1])
        with m.If(asks != fires(self.o)):
            m.d.sync += owed.eq(Mux(asks, Cat(1, owed), owed[1:]))
        with m.If(self.start):
            m.d.sync += [port.row.eq(self.row), left.eq(self.count), has_rows.eq(self.count != 0)]
        with m.Elif(asks):
            m.d.sync += [port.row.eq(port.row + 1), left.eq(left - 1), has_rows.eq(left != 1)]
        return m


def unit(slot: data.StructLayout) -> dict[str, wiring.Member]:
    """A unit works on `instruction` from the cycle after `start` for as long as it is `busy`."""
    return {"instruction": In(slot), "start": In(1), "busy": Out(1)}


def last_step(m: Module, name: str, start: Value, step: Value, length: Value, size: int) -> Value:
    """Whether the next `step` of `size` words is the last of `length`, which is above zero."""
    later = Signal(signed(len(length) + 1), name=f"{name}_later")
    with m.If(start):
        m.d.sync += later.eq(length - (size + 1))
    with m.Elif(step):
        m.d.sync += later.eq(later - size)
    return later[-1]


def place_words(port: Any, words: Value, place: Value) -> list[Any]:
    """Statements that put some words in the `place`th such part of a row."""
    count, parts = len(words) // WORD, len(port.data) // len(words)
    return [
        port.data.eq(words.replicate(parts)),
        port.words.eq(Cat((place == part).replicate(count) for part in range(parts))),
    ]
