"""The polynomial MAC: digits times key rows, summed into an RLWE ciphertext."""

from amaranth import Cat, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..arithmetic import add_mod
from ..pipeline import register, valid_after, wire
from ..streams import Fifo, fires
from .buffers import Ram
from .common import LANES, Block, DigitPlace, Place, Sizes


def key_beat(sizes: Sizes) -> data.ArrayLayout:
    """Four coefficients of a key row's body, and then those of its mask."""
    return data.ArrayLayout(sizes.width, 2 * LANES)


class Mac(Block):
    """Eight multipliers, which take a beat of `i` and one of `keys` in each cycle.

    Body and mask are finished together. The mask waits in a FIFO while the body leaves.
    """

    def __init__(self, sizes: Sizes, *, paired: bool) -> None:
        self.paired = paired
        super().__init__(sizes, keys=In(stream.Signature(key_beat(sizes))))

    def elaborate(self, platform: object) -> Module:
        m, sizes = Module(), self.sizes
        degree, finished = self.degree_now(m), Signal()
        m.submodules.bodies = bodies = Fifo(sizes.beat, 4)
        m.submodules.masks = masks = Fifo(sizes.beat, sizes.beats + 4)
        enable = wire(m, "enable", ~finished | bodies.i.ready & masks.i.ready)

        place = DigitPlace(m, self, degree, fires(self.i), self.paired)
        m.d.comb += self.i.ready.eq(enable & (self.keys.valid | place.whole))
        m.d.comb += self.keys.ready.eq(enable & self.i.valid & ~place.whole)
        path = Module()
        m.submodules.path = EnableInserter(enable)(path)
        sums = self._sums(path, place, finished)

        leaving = Place(m, "leaving", degree, fires(self.o))
        for part, fifo in enumerate((bodies, masks)):
            m.d.comb += fifo.i.payload.eq(Cat(sums[part * LANES :][:LANES]))
            m.d.comb += fifo.i.valid.eq(finished & enable)
            with m.If(leaving.part == part):
                m.d.comb += [self.o.payload.eq(fifo.o.payload), self.o.valid.eq(fifo.o.valid)]
                m.d.comb += fifo.o.ready.eq(self.o.ready)
        return m

    def _sums(self, m: Module, place: DigitPlace, finished: Signal) -> list[Value]:
        sizes, latency = self.sizes, self.sizes.multiplier.latency + 1
        ram = Ram(m, "sums", 2 * LANES * sizes.width, sizes.beats)
        # A sum is written three cycles after it is read, and a polynomial has at least four beats.
        beat = register(m, "beat", place.beat, cycles=latency - 2)
        earlier, restarts = (
            ram.read(beat),
            register(m, "restarts", place.is_first, cycles=latency - 1),
        )

        sums, words = [], [register(m, "word", word) for word in self.i.payload]
        for number, key in enumerate(self.keys.payload):
            part, lane = divmod(number, LANES)
            m.submodules[f"lane{number}"] = inner = Module()
            # A whole polynomial goes into its own part, times one.
            factor = Mux(place.whole, (place.part == part) & place.first_digit, key)
            product = sizes.multiplier.build(
                inner, self.settings, words[lane], register(inner, "factor", factor)
            )
            total = register(
                inner, "total", Mux(restarts, 0, earlier.word_select(number, sizes.width))
            )
            total = add_mod(inner, "sum", total, product, self.settings.modulus)
            sums.append(register(inner, "sum", total))

        valid = valid_after(m, "valid", fires(self.i), latency + 1)
        ram.write(valid, register(m, "written", beat, cycles=3), Cat(sums))
        m.d.comb += finished.eq(valid & register(m, "last", place.is_last, cycles=latency + 1))
        return sums
