"""Figure 6: the compute chain between the two RLWE FIFOs."""

import itertools
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .. import rules
from ..arithmetic import add_mod
from ..memory import Axi
from ..pipeline import register, valid_after, wire
from ..streams import Fifo, Skid, fires
from .common import LANES, PRIME, Block, Operation, Place, Sizes
from .decomposition import Decomposition, undecomposed
from .iterative import Bank
from .keys import KeyLoad, stored_bits
from .mac import Mac
from .sequencer import INSTRUCTION, Sequencer
from .substitution import Substitution
from .transform import forward_transform

#: The passes that the sequencer may order ahead of the substitution block and the key loader.
ORDERS_AHEAD = 16
#: The FIFOs' levels count beats.
STATUS = data.StructLayout({"inout_level": 32, "output_level": 32, "passes": 16, "busy": 16})


class Engine(Block):
    """Coefficients come on `i` and instructions on `instructions`. `FhewTop` has the rest.

    In RLWE mode a ciphertext goes from the in/out FIFO through the chain to the output FIFO. In
    bootstrap mode it returns to the in/out FIFO. The output FIFO is then free, so for ROTATE it
    carries the accumulator round the chain, to be added to the product.
    """

    def __init__(self, sizes: Sizes, inverses: int, accumulators: int, symmetric: int) -> None:
        self.inverses = rules.in_range("inverses", inverses, 1, 16)
        self.accumulators = rules.in_range("accumulators", accumulators, 1, 32)
        self.symmetric = rules.flag("symmetric", symmetric)
        super().__init__(
            sizes,
            instructions=In(stream.Signature(INSTRUCTION)),
            status=Out(STATUS),
            memory=Out(Axi(2 * LANES * stored_bits(sizes.width), buffered=False)),
        )

    def elaborate(self, platform: object) -> Module:
        m, sizes = Module(), self.sizes
        degree, depth = self.degree_now(m), self.accumulators * 2 * sizes.beats
        m.submodules.inout_fifo = inout = Fifo(sizes.beat, depth)
        m.submodules.output_fifo = output = Fifo(sizes.beat, depth)
        m.submodules.sequencer = sequencer = Sequencer(sizes, self.accumulators)
        m.submodules.key_load = key_load = KeyLoad(sizes)
        m.d.comb += sequencer.settings.eq(self.settings)
        wiring.connect(m, wiring.flipped(self.instructions), sequencer.i)
        wiring.connect(m, sequencer.stores, key_load.stores)
        wiring.connect(m, wiring.flipped(self.memory), key_load.memory)

        # Passes that are ordered and have not begun, and those that have not ended.
        waiting, unfinished = Signal(8), Signal(8)
        begins, ends = Signal(), Signal()
        is_ordered, orders = Signal(), fires(sequencer.passes)
        with m.If(orders != begins):
            m.d.sync += waiting.eq(Mux(orders, waiting + 1, waiting - 1))
            m.d.sync += is_ordered.eq(orders | (waiting != 1))
        m.d.sync += unfinished.eq(unfinished + orders - valid_after(m, "ended", ends, 1))
        head, results = self._chain(m, degree, sequencer, key_load, is_ordered, begins)
        m.d.comb += ends.eq(Place(m, "results", degree, fires(results)).ends)

        loops = register(m, "loops", self.settings.operation >= Operation.INITIALISE)
        rotates = self._is(m, Operation.ROTATE)
        feeds = wire(m, "feeds", is_ordered & ~self._is(m, Operation.INITIALISE))
        m.d.comb += [head.payload.eq(inout.o.payload), head.valid.eq(inout.o.valid & feeds)]
        m.d.comb += inout.o.ready.eq(Mux(sequencer.draining, self.o.ready, head.ready & feeds))

        # A RAM's words come too late in the cycle for an adder.
        m.submodules.carried = carried = Skid(sizes.beat, registered=True)
        # No more accumulators exist than either FIFO holds, so in a loop neither is ever full.
        returns = wire(m, "returns", loops & results.valid)
        m.d.comb += [
            results.ready.eq(Mux(loops, inout.i.ready, output.i.ready)),
            inout.i.payload.eq(Mux(returns, self._sum(m, results, carried.o), self.i.payload)),
            inout.i.valid.eq(returns | self.i.valid & ~key_load.storing),
            key_load.data.payload.eq(self.i.payload),
            key_load.data.valid.eq(self.i.valid),
            self.i.ready.eq(Mux(key_load.storing, key_load.data.ready, inout.i.ready & ~returns)),
            output.i.payload.eq(Mux(loops, inout.o.payload, results.payload)),
            output.i.valid.eq(Mux(loops, rotates & fires(head), results.valid)),
            output.o.ready.eq(Mux(loops, carried.i.ready, self.o.ready)),
            carried.i.payload.eq(output.o.payload),
            carried.i.valid.eq(output.o.valid & loops),
            carried.o.ready.eq(fires(results)),
        ]

        idle = (unfinished == 0) & (output.level == 0) & key_load.stored
        m.d.comb += sequencer.idle.eq(valid_after(m, "idle", idle, 1))
        is_drained = register(m, "is_drained", inout.level == 0)
        with m.If(sequencer.draining):
            m.d.comb += [self.o.payload.eq(inout.o.payload), self.o.valid.eq(inout.o.valid)]
            m.d.comb += sequencer.released.eq(is_drained)
        with m.Elif(sequencer.syncing):
            m.d.comb += [self.o.payload.eq(inout.level), self.o.valid.eq(1)]
            m.d.comb += sequencer.released.eq(self.o.ready)
        with m.Else():
            m.d.comb += self.o.payload.eq(output.o.payload)
            m.d.comb += self.o.valid.eq(output.o.valid & ~loops)
        m.d.comb += [
            self.status.inout_level.eq(inout.level),
            self.status.output_level.eq(output.level),
            self.status.passes.eq(unfinished),
            self.status.busy.eq(sequencer.busy | ~idle),
        ]
        return m

    def _is(self, m: Module, operation: Operation) -> Value:
        return register(m, f"is_{operation.name.lower()}", self.settings.operation == operation)

    @property
    def _crosses(self) -> Value:
        return self.settings.crosses if self.sizes.rns else Const(0)

    def _sum(self, m: Module, product: Any, carried: Any) -> Value:
        words, rotates = [], self.settings.operation == Operation.ROTATE
        adds = register(m, "adds", rotates & ~self._crosses)
        for lane in range(LANES):
            addend = wire(m, f"addend{lane}", Mux(adds, carried.payload[lane], 0))
            words.append(
                add_mod(m, f"sum{lane}", product.payload[lane], addend, self.settings.modulus)
            )
        return Cat(words)

    def _chain(
        self,
        m: Module,
        degree: Value,
        sequencer: Sequencer,
        key_load: KeyLoad,
        is_ordered: Value,
        begins: Signal,
    ) -> tuple[Any, Any]:
        """Figure 6b. It gives the chain's two ends, and pulses `begins` as a pass has gone in."""
        sizes, initialises = self.sizes, self._is(m, Operation.INITIALISE)
        m.submodules.intt = intt = Bank(sizes, self.inverses, inverse=True)
        m.submodules.substitution = substitution = Substitution(sizes, paired=self.symmetric)
        m.submodules.decomposition = decomposition = Decomposition(sizes)
        m.submodules.ntt = ntt = forward_transform(sizes, self.symmetric)
        m.submodules.mac = mac = Mac(sizes, paired=self.symmetric)
        blocks = [substitution, decomposition, ntt, mac]
        m.d.comb += [block.settings.eq(self.settings) for block in (intt, *blocks)]
        m.d.comb += [intt.twiddle.eq(sequencer.twiddle), ntt.twiddle.eq(sequencer.twiddle)]
        for block in (intt, substitution):
            m.d.comb += [block.settings[name].eq(self.source(name)) for name in PRIME]
        m.d.comb += ntt.twiddle.valid.eq(sequencer.twiddle.valid & ~self._crosses)
        # Each block stalls as one, so without these a stall would cross them all in a cycle.
        skids = Skid(sizes.beat), Skid(undecomposed(sizes)), Skid(sizes.beat)
        m.submodules.to_intt, m.submodules.to_decomposition, m.submodules.to_mac = skids
        wiring.connect(m, skids[0].o, intt.i)
        chain: list[Any] = [substitution, skids[1], decomposition, ntt, skids[2], mac]
        for source, sink in itertools.pairwise(chain):
            wiring.connect(m, source.o, sink.i)
        wiring.connect(m, key_load.keys, mac.keys)

        # The init block: a flat body and no mask, which the substitution block then rotates.
        enters = Mux(initialises, fires(substitution.i), fires(skids[0].i))
        entering = Place(m, "entering", degree, wire(m, "enters", enters))
        flat = Mux(entering.part, 0, self.settings.amplitude).replicate(LANES)
        m.d.comb += [
            substitution.i.payload.eq(Mux(initialises, flat, intt.o.payload)),
            substitution.i.valid.eq(Mux(initialises, is_ordered, intt.o.valid)),
            intt.o.ready.eq(substitution.i.ready),
            begins.eq(entering.ends),
        ]

        passes = sequencer.passes
        m.submodules.exponents = exponents = Fifo(sizes.levels + 1, ORDERS_AHEAD)
        m.submodules.addresses = addresses = Fifo(32, ORDERS_AHEAD)
        m.submodules.exponent = exponent = Skid(sizes.levels + 1, registered=True)
        m.submodules.address = address = Skid(32)
        wiring.connect(m, exponents.o, exponent.i)
        wiring.connect(m, exponent.o, substitution.exponents)
        wiring.connect(m, addresses.o, address.i)
        m.d.comb += [
            passes.ready.eq(exponents.i.ready & addresses.i.ready),
            exponents.i.payload.eq(passes.payload.exponent),
            exponents.i.valid.eq(fires(passes)),
            addresses.i.payload.eq(passes.payload.address),
            addresses.i.valid.eq(fires(passes) & ~initialises),
            key_load.reads.payload.address.eq(address.o.payload),
            key_load.reads.payload.beats.eq(self.settings.key_beats),
            key_load.reads.valid.eq(address.o.valid),
            address.o.ready.eq(key_load.reads.ready),
        ]
        return skids[0].i, mac.o
