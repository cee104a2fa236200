"""The ring side of the module processor: two halves in step, their twiddles and their control."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ..pipeline import register, wire
from ..streams import Fifo, fires
from .accumulator import DIGITS_LATENCY, Accumulator
from .common import Context, Digit, gated, held, ram, tags, words_of
from .goldilocks import BUTTERFLY_LATENCY, to_field, to_torus
from .half import Half
from .orders import Sink, Source, Transform
from .products import Products

#: The pipeline's stages: every source has its words, and the butterflies have their results.
_WORDS = DIGITS_LATENCY
RESULTS = _WORDS + 1 + BUTTERFLY_LATENCY
#: Beats from memory join the pipeline late, and so save this many stages.
SHORTCUT = _WORDS - 1
#: The least cycles from a step to one that reads its results.
HAZARD = RESULTS - (_WORDS - 1) + 1
_QUEUE = 32


class RingUnit:
    """Runs a STREAM order: one pass over the polynomials for a copy, and log2 N for a transform.

    The first pass reads the order's source and the last writes its sink, so a decomposition or an
    addition can ride on a transform. The others go from work memory to work memory.
    """

    def __init__(self, m: Module, context: Context, start: Value, products: Products) -> None:
        self._m, self._context, self._products = m, context, products
        self._order = order = held(m, "order", context.order, start)
        self._forward, self._inverse = order.transform
        self._from_memory = wire(m, "from_memory", order.source[1:] == Source.RESIDUES >> 1)
        self._to_memory = wire(m, "to_memory", order.sink[1:] == Sink.RESIDUES >> 1)
        m.submodules.queue = self._queue = Fifo(context.sizes.width, _QUEUE)
        self.write_data = self._queue.o
        self.busy, self.ready = Signal(name="busy"), Signal(name="wants_beat")
        #: Whether the first spectra are written. The rest then come faster than they are used.
        self.filling = Signal(name="filling")
        #: While the unit is idle, `word` is this coefficient of that half, `WORD_LATENCY` later.
        self.index, self.half = Signal(range(context.sizes.degree), name="index"), Signal()
        self._table = ram(
            m,
            "twiddles",
            64 * context.sizes.butterflies,
            2 * context.sizes.steps + context.sizes.lane_bits,
        )
        self._at = self._sequence(start)
        self.word = self._halves()

    def load_twiddles(self, start: Value) -> Value:
        """Whether the table is being loaded, a row a beat."""
        m, source, port = self._m, self._context.read_data, self._table.write_port()
        left = Signal(range(self._table.depth + 1), name="twiddles_left")
        m.d.comb += [port.en.eq((left != 0) & source.valid), port.data.eq(source.payload)]
        m.d.sync += left.eq(Mux(start, self._context.order.beats, left - port.en))
        m.d.sync += port.addr.eq(Mux(start, 0, port.addr + port.en))
        return wire(m, "loading", left != 0)

    def _sequence(self, start: Value) -> list[Any]:
        m, context, order = self._m, self._context, self._order
        step, stage = Signal(range(context.sizes.steps), name="step"), Signal(5, name="stage")
        issuing, buffer, pause = Signal(name="issuing"), Signal(name="buffer"), Signal(4)
        queued = Signal(range(_QUEUE + 1), name="queued")
        highest = register(m, "highest", (context.settings.log_degree - 1)[:5])
        first = wire(m, "first", stage == 0)
        last = wire(m, "last", (order.transform == Transform.COPY) | (stage == highest))
        takes, gives = first & self._from_memory, last & self._to_memory
        overwrites = last & (order.sink == Sink.SPECTRA) & (step == 0) & self._products.busy
        may = wire(m, "may", issuing & (pause == 0) & ~overwrites & ~(gives & (queued == _QUEUE)))
        m.d.comb += self.ready.eq(may & takes)
        issue = wire(m, "issue", may & (~takes | context.read_data.valid))
        ends = wire(m, "ends", issue & (step == context.steps - 1))
        in_work = (~first | (order.source == Source.WORK)) & (~last | (order.sink == Sink.WORK))
        target = wire(m, "target", buffer ^ in_work)

        m.d.sync += [step.eq(Mux(ends, 0, step + issue)), pause.eq(pause - (pause != 0))]
        m.d.sync += queued.eq(queued + (issue & gives) - fires(self.write_data))
        m.d.sync += issuing.eq(start | issuing & ~(ends & last))
        with m.If(ends):
            m.d.sync += [stage.eq(Mux(last, 0, stage + 1)), buffer.eq(target)]
            # A step may need the results of a step that is half a pass further on.
            with m.If(~last & (context.steps[1:] < HAZARD)):
                m.d.sync += pause.eq(HAZARD - context.steps[1:])

        fields = {"valid": issue, "first": first, "last": last, "done": ends & last, "step": step}
        fields |= {"buffer": buffer, "target": target}
        fields["level"] = Mux(self._inverse, (highest - stage)[:5], stage)
        early = tags(m, "early", fields | {"valid": issue & ~takes}, SHORTCUT)
        joined = {
            name: Mux(issue & takes, value, early[-1][name]) for name, value in fields.items()
        }
        at = early[:-1] + tags(m, "late", joined, RESULTS + 1 - SHORTCUT)
        m.d.sync += self.busy.eq(start | self.busy & ~(at[-1].valid & at[-1].done))
        writes = at[RESULTS].valid & at[RESULTS].last & (order.sink == Sink.SPECTRA)
        m.d.sync += self.filling.eq(~start & (self.filling | writes))
        return at

    def _twiddles(self, at: Any) -> list[Value]:
        """Each lane's twiddle, two cycles later.

        Row 0 is ones. Then level r has its 2^r twiddles, repeated if they do not fill a row. The
        inverse reads a level backwards, which gives the reciprocals negated.
        """
        m, lane_bits, port = self._m, self._context.sizes.lane_bits, self._table.read_port()
        mask = wire(m, "level_mask", ((Const(1) << at.level) - 1)[lane_bits:][: len(at.step)])
        base = Mux(at.level < lane_bits, at.level, mask + lane_bits) + 1
        row = base + (Mux(self._inverse, ~at.step, at.step) & mask)
        m.d.comb += port.addr.eq(Mux(at.valid & self._order.transform.any(), row, 0))
        words = words_of(port.data, 64)
        return [
            register(m, f"twiddle{lane}", Mux(self._inverse, words[-1 - lane], word))
            for lane, word in enumerate(words)
        ]

    def _halves(self) -> Value:
        """Both data paths. Returns the accumulator's `word`."""
        m, context, order, at = self._m, self._context, self._order, self._at
        read, out, settings = at[_WORDS - 1], at[RESULTS], context.settings
        twiddles, is_whole = self._twiddles(read), wire(m, "whole", order.source == Source.ROTATED)
        shift, top = wire(m, "shift", Mux(is_whole, 0, order.shift)), is_whole | order.top
        cut = Digit.at(m, "digit", shift, settings.gadget_bits, top)
        offset = wire(m, "offset", Mux(is_whole, 0, settings.gadget_offset))
        subtracts = wire(m, "subtracts", order.source == Source.CHANGE)
        adds = wire(m, "adds", order.sink == Sink.ADDED)
        decomposing = Cat(tag.valid & tag.first for tag in at[:_WORDS]).any() & order.source[2]
        decomposing = wire(m, "decomposing", decomposing)
        beat = register(gated(m, "beat", self.ready), "beat", context.read_data.payload)
        source = wire(m, "source", Mux(at[_WORDS].first, order.source, Source.WORK))
        m.d.comb += self._products.step.eq(read.step)

        def ending(stage: int, *sinks: Sink) -> Value:
            return at[stage].valid & at[stage].last & order.sink.matches(*sinks)

        residues, lifted, words = [], [], []
        for number, row in enumerate(words_of(beat, len(beat) // 2)):
            m.submodules[f"half{number}"] = unit = Module()
            half = Half(unit, context, self._forward, self._inverse)
            accumulator = Accumulator(unit, context)
            sources = zip(
                half.read(read.step, read.buffer),
                self._products.sums[number],
                words_of(beat, 64),
                words_of(row, 32),
                accumulator.digits(decomposing, at[0].step, order.value, subtracts, offset, cut),
                strict=True,
            )
            chosen = []
            for place, (work, total, residue, torus, digit) in enumerate(sources):
                stored = Mux(source[1], Mux(source[0], torus, residue), Mux(source[0], total, work))
                chosen.append(wire(unit, f"word{place}", Mux(source[2], to_field(digit), stored)))
            results = half.compute(chosen, twiddles)

            is_mine = (order.source != Source.RESIDUES) | (order.half == number)
            to_work = out.valid & (~out.last | (order.sink == Sink.WORK))
            half.write(to_work & is_mine, out.step, out.target, results)
            to_spectra = ending(RESULTS, Sink.SPECTRA) & is_mine
            self._products.write_spectrum(number, to_spectra, out.step, results)
            lifting = gated(unit, "lift", out.last)
            torus = [register(lifting, f"torus{k}", to_torus(x)) for k, x in enumerate(results)]
            accumulator.write(
                ending(RESULTS + 1, Sink.ACCUMULATOR, Sink.ADDED),
                at[-1].step,
                [(x + Mux(adds, y, 0))[:32] for x, y in zip(torus, accumulator.plain, strict=True)],
            )
            resting = self.index[context.sizes.lane_bits :] & (context.steps - 1)
            working = Mux(adds, out.step, at[3].step)
            unit.d.comb += accumulator.address.eq(Mux(self.busy, working, resting))
            residues.append(Cat(results))
            lifted += torus
            words.append(accumulator.word(self.index))

        sink = self._queue.i
        m.d.comb += sink.valid.eq(ending(RESULTS, Sink.RESIDUES) | ending(RESULTS + 1, Sink.TORUS))
        with m.If(sink.valid):
            chosen_half = Mux(order.half, residues[1], residues[0])
            m.d.comb += sink.payload.eq(Mux(order.sink == Sink.TORUS, Cat(lifted), chosen_half))
        return register(m, "accumulator_word", Mux(self.half, words[1], words[0]))
