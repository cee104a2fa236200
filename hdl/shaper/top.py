"""The top level of Figure 3: a VLIW parser, control registers, and the units that they drive."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..memory import Axi
from . import scratchpad
from .controller import Controller
from .engine import Geometry
from .isa import BUNDLE, BUS, STATUS, Ahe, Control, Sizes
from .microcode import passes
from .serial import QUARTERS
from .shares import Generator, IntegerEngines
from .transfer import Transfer


class Shaper(wiring.Component):
    """SHAPER, for Paillier keys of exactly `width` bits.

    A bundle on `i` has one slot for each unit. Its instructions start together, and must not depend
    on each other. When all have ended, `o` gives their cycles. The paper has 14 `engines`, 32
    `integer_engines`, and a `width` of 3072.
    """

    def __init__(
        self,
        *,
        width: int = 256,
        engines: int = 1,
        integer_engines: int = 2,
        radix: int = 72,
        window: int = 4,
    ) -> None:
        self.sizes = sizes = Sizes(Geometry(width, radix), engines, integer_engines, window)
        waves = sizes.rows // (QUARTERS * sizes.threads)
        self.patience = waves * passes(Ahe.PCMUL, width, window) * sizes.step_cycles
        streams = {"i": In(stream.Signature(BUNDLE)), "o": Out(stream.Signature(STATUS))}
        super().__init__({**streams, "memory": Out(Axi(BUS))})

    def elaborate(self, platform: object) -> Module:
        m, sizes = Module(), self.sizes
        ahe, share, integer, move = units = [
            kind(sizes) for kind in (Controller, Generator, IntegerEngines, Transfer)
        ]
        bundle, start, is_running = Signal(BUNDLE), Signal(), Signal()
        for name, unit in zip(("ahe", "share", "integer", "move"), units, strict=True):
            m.submodules[name] = unit
            m.d.comb += [unit.instruction.eq(bundle[name]), unit.start.eq(start)]
        wiring.connect(m, wiring.flipped(self.memory), move.memory)
        m.d.comb += [ahe.key.eq(move.key), ahe.key_row.eq(move.key_row)]
        m.d.comb += ahe.key_valid.eq(move.key_valid)
        # The controller cannot wait, so it comes first on every port.
        others = [*integer.reads, move.read]
        readers = [[ahe.reads[0]], *map(list, zip(ahe.reads[1:], others, strict=True))]
        scratchpad.serve(m, sizes, readers, [unit.write for unit in (ahe, move, integer, share)])

        m.d.comb += share.seed.eq(bundle.control.value)
        m.d.comb += share.reseed.eq(start & (bundle.control.operation == Control.SEED))
        with m.If(start & (bundle.control.operation == Control.WORK)):
            m.d.sync += ahe.work.eq(bundle.control.value)

        status = self.o.payload
        m.d.comb += self.i.ready.eq(~is_running & ~self.o.valid)
        m.d.sync += start.eq(self.i.valid & self.i.ready)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [bundle.eq(self.i.payload), is_running.eq(1), status.eq(0)]
        with m.Elif(is_running):
            m.d.sync += status.cycles.eq(status.cycles + 1)
            m.d.sync += status.ahe_cycles.eq(status.ahe_cycles + ahe.busy)
            with m.If(~start & ~Cat(unit.busy for unit in units).any()):
                m.d.sync += [is_running.eq(0), self.o.valid.eq(1)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        return m
