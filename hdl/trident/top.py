# amaranth: UnusedElaboratable=no
"""Trident's top level (Figure 8): five stages, so that transfers overlap the work."""

import enum
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from .. import rules
from ..memory import SPAN, Axi, Movers
from ..pipeline import UNINITIALISED, Countdown, register, wire
from ..streams import Fifo, Resize, fires, link
from .blake2b import Blake2b
from .curve import CurveCores
from .field import BITS
from .lanes import FUSION, HALF, WIDTH, FheUnits

#: The instructions whose rows may be fetched ahead.
_QUEUED = 4
#: Enough results to keep the port's ready apart from the units'.
_OUTPUT_ROWS = 4


class Op(enum.IntEnum):
    END = 0
    LANES = 1
    TWIDDLES = 2
    TRANSFORM = 3
    CURVE = 4
    HASH = 5
    #: LANES with a in the scratchpad too. `source` holds its `start`, and above that its `rows`.
    LOCAL = 6


#: `rows` rows of the scratchpad from `start`, over and over. With no rows, `constant` in each lane.
OPERAND = data.StructLayout({"start": 16, "rows": 16, "constant": WIDTH})
INSTRUCTION = data.StructLayout(
    {
        "op": 3,
        "source": 32,
        "rows_in": 32,
        "target": 32,
        "rows_out": 32,
        "to_scratchpad": 1,
        "b": OPERAND,
        "c": OPERAND,
        "subtract": 1,
        "modulus": WIDTH,
        "shift": 5,
        "reciprocal": WIDTH + FUSION,
        "inverse": 1,
        "log_degree": 5,
        "log_size": 5,
        "table_rows": 18,
        "curve": BITS,
        "paired": 1,
        "swapped": 1,
    }
)


class Trident(wiring.Component):
    """Runs the instructions of `i` in order, and gives a beat of `o` when an END is reached.

    An instruction streams `rows_in` rows from `source` in external memory through one unit, and
    `rows_out` rows to `target` there or in the scratchpad. A row has a word for each of `lanes`,
    or eight for each of `pom_cores` if that is more. The lanes take that stream as a, and b and c
    from the scratchpad. No instruction may read what one since the last END wrote outside.

    Input reads ahead into the input memory. Preprocessing adds the operands and fits the rows to
    the unit, which executes. Result collection makes rows again, and output writes them behind.
    The input and output memories are the buffers of the memory port.
    Transforms have up to `degree` points. The hash core unrolls `hash_rounds` rounds. `resident`
    gives the scratchpad a third read port, for the instruction LOCAL.

    `twinned` is not the paper's. It widens the scratchpad's words to hold two residues modulo
    65537, on which the lanes work at once in an instruction that is `paired` (see `FheUnits`). A
    constant then stands in both halves, and a word of external memory only in the lower.
    """

    def __init__(
        self,
        *,
        pom_cores: int = 1,
        lanes: int = 8,
        ec_cores: int = 1,
        hash_rounds: int = 1,
        degree: int = 16384,
        scratchpad_rows: int = 2048,
        resident: bool = True,
        twinned: bool = True,
    ) -> None:
        self.resident = rules.flag("resident", resident)
        self.lanes = rules.power_of_two("lanes", lanes, 1, 512)
        self.scratchpad_rows = rules.power_of_two("scratchpad_rows", scratchpad_rows, 2, 1 << 15)
        self.words = max(lanes, 8 * rules.power_of_two("pom_cores", pom_cores, 1, 64))
        self.degree = rules.power_of_two("degree", degree, self.words, 1 << 17)
        self.fhe = FheUnits(lanes, pom_cores, degree, rules.flag("twinned", twinned))
        self.curve, self.hash = CurveCores(cores=ec_cores), Blake2b(rounds=hash_rounds)
        self.row_bits, self._stored_bits = WIDTH * self.words, self.fhe.word_bits * self.words
        self.patience = 2 * (self.fhe.pom.latency + scratchpad_rows * self.words // lanes)
        self.patience += self.curve.latency * max(1, self.row_bits // 512)
        super().__init__(
            {
                "i": In(stream.Signature(INSTRUCTION)),
                "o": Out(stream.Signature(1)),
                "memory": Out(Axi(self.row_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.movers = movers = Movers(self.row_bits)
        m.submodules.queue = queue = Fifo(INSTRUCTION, _QUEUED)
        m.submodules.outputs = outputs = Fifo(self.row_bits, _OUTPUT_ROWS)
        m.submodules.spans = spans = Fifo(SPAN, 2)
        m.submodules.scratchpad = scratchpad = Memory(
            shape=self._stored_bits, depth=self.scratchpad_rows, init=[], attrs={UNINITIALISED: 1}
        )
        wiring.connect(m, wiring.flipped(self.memory), movers.memory)

        m.d.comb += [queue.i.payload.eq(self.i.payload), queue.i.valid.eq(fires(self.i))]
        fetched = Mux(self._is_local(self.i.payload), 0, self.i.payload.rows_in)
        m.d.comb += movers.reads.payload.eq(Cat(self.i.payload.source, fetched))
        m.d.comb += movers.reads.valid.eq(self.i.valid & queue.i.ready)
        m.d.comb += self.i.ready.eq(queue.i.ready & movers.reads.ready)

        now, working = Signal(INSTRUCTION, name="now"), Signal()
        rows, operands, has_rows = self._preprocess(m, now, working, movers.read_data, scratchpad)
        results = self._execute(m, now, working, rows, operands)
        m.d.comb += outputs.i.payload.eq(results.payload)
        m.d.comb += outputs.i.valid.eq(results.valid & ~now.to_scratchpad)
        m.d.comb += results.ready.eq(outputs.i.ready | now.to_scratchpad)
        link(m, outputs.o, movers.write_data)
        write = scratchpad.write_port()
        m.d.comb += [write.addr.eq(now.target), write.data.eq(results.payload)]
        m.d.comb += write.en.eq(results.valid & now.to_scratchpad)
        with m.If(write.en):
            m.d.sync += now.target.eq(now.target + 1)
        expected = Countdown(m, "rows_out", now.rows_out, ~working, fires(results))

        stores, coming = Signal(), queue.o.payload
        m.d.comb += spans.i.payload.eq(Cat(now.target, now.rows_out))
        link(m, spans.o, movers.writes)
        with m.FSM():
            with m.State("fetch"):
                m.d.comb += queue.o.ready.eq(1)
                with m.If(queue.o.valid):
                    m.d.sync += now.eq(coming)
                    m.d.sync += stores.eq(~coming.to_scratchpad & (coming.rows_out != 0))
                    m.next = "start"
            with m.State("start"):
                m.d.comb += spans.i.valid.eq(stores)
                with m.If(spans.i.ready | ~stores):
                    m.next = "work"
            with m.State("work"):
                m.d.comb += working.eq(1)
                m.d.comb += self.o.valid.eq((now.op == Op.END) & movers.written)
                is_done = ~has_rows & ~rows.valid & ~expected.any
                with m.If(Mux(now.op == Op.END, fires(self.o), is_done)):
                    m.next = "fetch"
        return m

    def _words(self, row: Value) -> list[Value]:
        """A row of the scratchpad has each word's lowest 32 bits, and then each one's others."""
        spare = self.fhe.word_bits - WIDTH
        return [
            Cat(row.word_select(lane, WIDTH), row[self.row_bits + lane * spare :][:spare])
            for lane in range(self.words)
        ]

    @staticmethod
    def _row(words: list[Value]) -> Value:
        return Cat(*(word[:WIDTH] for word in words), *(word[WIDTH:] for word in words))

    def _is_local(self, instruction: Any) -> Value:
        return instruction.op == Op.LOCAL if self.resident else Const(0)

    def _preprocess(
        self, m: Module, now: Any, working: Value, source: Any, scratchpad: Memory
    ) -> tuple[Any, list[Value], Value]:
        """The instruction's rows, the rows of b and c beside them, and whether more will come."""
        rows = stream.Signature(self._stored_bits).create(path=("rows",))
        advance = wire(m, "advance", rows.ready | ~rows.valid)
        is_local = register(m, "is_local", self._is_local(now))
        takes = Signal()
        left = Countdown(m, "rows_in", now.rows_in, ~working, takes)
        wants = wire(m, "wants", advance & working & left.any)
        m.d.comb += takes.eq(wants & (is_local | source.valid))
        m.d.comb += source.ready.eq(wants & ~is_local)
        streamed: Value = Signal(self.row_bits, name="streamed", reset_less=True)
        with m.If(advance):
            m.d.sync += [rows.valid.eq(takes), streamed.eq(source.payload)]

        def read(name: str, start: Value, count: Value) -> Value:
            port, row = scratchpad.read_port(), Signal(16, name=f"{name}_row")
            is_last = Signal(name=f"{name}_is_last")
            m.d.comb += port.en.eq(takes)
            with m.If(~working | takes):
                restarts = ~working | is_last
                m.d.sync += row.eq(Mux(restarts, 2, row + 1))
                m.d.sync += is_last.eq(Mux(restarts, count == 1, row == count))
                m.d.sync += port.addr.eq(Mux(restarts, start, port.addr + 1))
            return port.data

        if self.resident:
            streamed = Mux(is_local, read("a", now.source[:16], now.source[16:]), streamed)
        m.d.comb += rows.payload.eq(streamed)
        operands = []
        for name in "bc":
            operand = now[name]
            stored = read(name, operand.start, operand.rows)
            is_constant = register(m, f"{name}_is_constant", operand.rows == 0)
            constant = operand.constant
            if self.fhe.twinned:
                constant = Mux(now.paired, constant[:HALF].replicate(2), constant)
                constant = register(m, f"{name}_constant", constant)
            constants = self._row([constant] * self.words)
            operands.append(wire(m, name, Mux(is_constant, constants, stored)))
        return rows, operands, left.any

    def _execute(
        self, m: Module, now: Any, working: Value, rows: Any, operands: list[Value]
    ) -> Any:
        """The stream of result rows."""
        fhe, pom = self.fhe, self.fhe.pom
        m.submodules.fhe, m.submodules.curve, m.submodules.hash = fhe, self.curve, self.hash
        for unit, names in (
            (fhe, ("modulus", "shift", "reciprocal", "subtract", "paired", "swapped")),
            (pom, ("inverse", "log_degree", "log_size", "table_rows")),
        ):
            m.d.comb += [getattr(unit, name).eq(now[name]) for name in names]
        m.d.comb += fhe.keeps_upper.eq(now.to_scratchpad)
        unit_op = Mux(self._is_local(now), Op.LANES, now.op)
        chosen = register(m, "chosen", Cat(unit_op == op for op in Op))
        m.d.comb += [fhe.transforming.eq(chosen[Op.TRANSFORM]), self.curve.b.eq(now.curve)]

        takers, plain = [], rows.payload[: self.row_bits]

        def fitted(name: str, op: Op, payload: Value, bits: int) -> Any:
            m.submodules[name] = resize = Resize(len(payload), bits)
            m.d.comb += resize.i.payload.eq(payload)
            m.d.comb += resize.i.valid.eq(rows.valid & chosen[op])
            takers.append(chosen[op] & resize.i.ready)
            return resize.o

        # A table need not fill its last row.
        twiddles = fitted("twiddles", Op.TWIDDLES, plain, WIDTH * pom.lanes)
        beats = now.table_rows * pom._plan.row_beats
        wanted = Countdown(m, "table_beats", beats, ~working, pom.twiddles.valid)
        m.d.comb += [pom.twiddles.payload.eq(twiddles.payload), twiddles.ready.eq(1)]
        m.d.comb += pom.twiddles.valid.eq(twiddles.valid & wanted.any)

        results = stream.Signature(self._stored_bits).create(path=("results",))
        terms = Cat(zip(*map(self._words, (rows.payload, *operands)), strict=True))
        units: dict[Op, Any] = {
            Op.LANES: fhe,
            Op.TRANSFORM: pom,
            Op.CURVE: self.curve,
            Op.HASH: self.hash,
        }
        offers = []
        for op, unit in units.items():
            name, payload = op.name.lower(), terms if op == Op.LANES else plain
            link(m, fitted(f"to_{name}", op, payload, len(Value.cast(unit.i.payload))), unit.i)
            bits = self._stored_bits if op == Op.LANES else self.row_bits
            collect = Resize(len(Value.cast(unit.o.payload)), bits)
            m.submodules[f"from_{name}"] = collect
            link(m, unit.o, collect.i)
            m.d.comb += collect.o.ready.eq(results.ready)
            row = collect.o.payload
            if op == Op.LANES:
                row = self._row([row.word_select(k, fhe.word_bits) for k in range(self.words)])
            offers.append(Mux(chosen[op], Cat(collect.o.valid, row), 0))
        m.d.comb += rows.ready.eq(Cat(takers).any())
        m.d.comb += Cat(results.valid, results.payload).eq(reduce(or_, offers))
        return results
