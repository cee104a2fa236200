# amaranth: UnusedElaboratable=no
"""Poseidon's top level (Fig. 2): a controller, the operators, the scratchpad and the HBM port."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from .. import rules
from ..arithmetic import ModAdd
from ..fused import MOST_FUSION
from ..memory import Axi, Movers
from ..operators import Mm, Sbt
from ..pipeline import Countdown, register, valid_after, wire
from ..switches import routing_latency
from .automorphism import Auto
from .isa import COMMAND, INSTRUCTION, INSTRUCTION_BITS, MOST_SLOTS, PAGE, WIDTH, Op
from .router import BankedNtt, UnroutedHfAuto, route
from .scratchpad import BANKS, Access, Scratchpad

#: From a row's turn to its words at an operator: b and c are read first, and a one cycle later.
READ_STAGES = 3
#: From an operator's result to its row's write.
WRITE_STAGES = 2
_PAGE_BITS = PAGE.bit_length() - 1


class _Engine:
    """Steps through its own instructions of a page. `now` holds still from `start` to `finish`."""

    def __init__(self, m: Module, name: str, is_running: Value) -> None:
        self.count, self.done = (
            Signal(range(PAGE + 1), name=f"{name}_{x}") for x in ("count", "done")
        )
        self.start, self.finish, self.is_busy = (
            Signal(name=f"{name}_{x}") for x in ("start", "finish", "busy")
        )
        m.submodules[f"{name}_program"] = program = Memory(
            shape=INSTRUCTION.size, depth=PAGE, init=[]
        )
        self.write, read = program.write_port(), program.read_port()
        self.now = Signal(INSTRUCTION, name=f"{name}_now", reset_less=True)
        self.is_fetched = Signal(name=f"{name}_fetched")
        # The next instruction is read while this one runs.
        m.d.comb += [self.write.addr.eq(self.count), read.addr.eq(self.done + self.is_busy)]
        with m.If(~self.is_fetched):
            m.d.sync += self.now.eq(read.data)
        m.d.sync += self.is_fetched.eq(is_running & ~self.finish & (self.done != self.count))
        m.d.sync += self.is_busy.eq(self.start | self.is_busy & ~self.finish)
        for count, grows in ((self.count, self.write.en), (self.done, self.finish)):
            with m.If(grows):
                m.d.sync += count.eq(count + 1)

    def follow(self, m: Module, other: "_Engine") -> None:
        m.d.comb += self.start.eq(self.is_fetched & ~self.is_busy & (other.done >= self.now.after))

    def does(self, *ops: Op) -> Value:
        return self.now.op.matches(*ops)


class Poseidon(wiring.Component):
    """Runs an operator program from external memory for each command on `i`, and answers on `o`.

    All operators are `lanes` words wide, and so are the memory port and the scratchpad, whose slots
    hold `scratchpad_limbs`.

    MM and the NTT share one SBT, so one operator works at a time, while the memory engine
    fills and empties other slots. `hfauto=False` puts the Auto baseline in HFAuto's place. Words
    have 32 bits, and a limb has up to `degree` of them. With two `tables`, the next modulus's
    twiddles load while the NTT works. `twist` is the fused NTT's, and shortens those tables.

    The NTT has two buffers, so one limb can enter it and another leave while it works on a third.
    """

    def __init__(
        self,
        *,
        degree: int = 65536,
        lanes: int = 4,
        fusion: int = 2,
        scratchpad_limbs: int = 32,
        hfauto: bool = True,
        tables: int = 1,
        twist: bool = False,
    ) -> None:
        rules.in_range("fusion", fusion, 1, MOST_FUSION)
        self.lanes = rules.power_of_two("lanes", lanes, 1 << fusion, 512)
        self.degree = rules.power_of_two("degree", degree, 2 * lanes, 1 << 17)
        self.slots = rules.in_range("scratchpad_limbs", scratchpad_limbs, 4, MOST_SLOTS)
        self.ma = ModAdd(width=WIDTH, lanes=lanes)
        self.mm = Mm(width=WIDTH, lanes=lanes, shifted=False)
        self.sbt = Sbt(width=WIDTH, lanes=lanes, shifted=False, headroom=fusion)
        self.ntt = BankedNtt(
            degree=degree,
            width=WIDTH,
            fusion=fusion,
            blocks=lanes >> fusion,
            tables=tables,
            twist=twist,
        )
        kind = UnroutedHfAuto if rules.flag("hfauto", hfauto) else Auto
        self.auto = kind(degree=degree, width=WIDTH, lanes=lanes)
        # The streams start at these cycles, which keep them in different banks of the scratchpad:
        # 0 for b or a sum's c, 1 for a, 3 modulo 4 for a product's c or a sum's result, and
        # 2 modulo 4 for a product's result.
        #: From MM's operands to MA's, and from those to its result.
        self.product_stages = (self.mm.latency + self.sbt.latency) | BANKS - 1
        self.sum_stages = self.ma.latency + 1
        #: Through the switches, into the NTT and out of it or the automorphism.
        self.routing_stages = routing_latency(lanes)
        self.row_bits = WIDTH * lanes
        self.instruction_beats = -(-INSTRUCTION_BITS // self.row_bits)
        self.patience = PAGE * max(self.auto.cycles(degree), 2 * self.ntt.latency)
        super().__init__(
            {
                "i": In(stream.Signature(COMMAND)),
                "o": Out(stream.Signature(1)),
                "memory": Out(Axi(self.row_bits, buffered=False)),
            }
        )

    def automorphism_cycles(self, degree: int) -> int:
        """From a limb's first row in to its last row out of the switches, both included."""
        return self.auto.cycles(degree) + self.routing_stages

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.movers = movers = Movers(self.row_bits)
        wiring.connect(m, wiring.flipped(self.memory), movers.memory)
        m.d.comb += movers.read_data.ready.eq(1)
        command, is_running = Signal(COMMAND), Signal()
        transfers, operators = (_Engine(m, name, is_running) for name in ("transfer", "operator"))
        transfers.follow(m, operators)
        operators.follow(m, transfers)
        pad = Scratchpad(m, self.row_bits, self.degree // self.lanes, self.slots)
        self._transfer(m, transfers, movers, pad)
        self._operate(m, operators, command, pad)
        self._control(m, command, is_running, movers, (transfers, operators))
        return m

    def _control(
        self,
        m: Module,
        command: Any,
        is_running: Signal,
        movers: Movers,
        engines: tuple[_Engine, _Engine],
    ) -> None:
        """Fetch a page, deal its instructions to the two engines, and let them run it."""
        rest, pages = (
            command.instructions[x] for x in (slice(_PAGE_BITS), slice(_PAGE_BITS, None))
        )
        page = register(m, "page", Mux(pages != 0, PAGE, rest))
        beats = wire(m, "page_beats", page.shift_left(self.instruction_beats.bit_length() - 1))
        left, arrives = Signal.like(beats), Signal()
        word = Signal(INSTRUCTION_BITS, reset_less=True)
        is_whole = valid_after(
            m,
            "is_whole",
            arrives & ((left & self.instruction_beats - 1) == 1 % self.instruction_beats),
            1,
        )
        is_operator = data.View(INSTRUCTION, word[: INSTRUCTION.size]).op >= Op.ADD
        for kind, engine in enumerate(engines):
            m.d.comb += [
                engine.write.data.eq(word),
                engine.write.en.eq(is_whole & (is_operator == kind)),
            ]

        with m.If(~engines[0].is_fetched):
            m.d.comb += movers.reads.payload.eq(Cat(command.address, beats))

        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += command.eq(self.i.payload)
                    m.next = "size"
            with m.State("size"):
                m.next = "ask"
            with m.State("ask"):
                m.d.comb += movers.reads.valid.eq(page != 0)
                m.d.sync += [count.eq(0) for e in engines for count in (e.count, e.done)]
                m.d.sync += [left.eq(beats), command.address.eq(command.address + beats)]
                m.d.sync += command.instructions.eq(command.instructions - page)
                with m.If(page == 0):
                    m.next = "answer"
                with m.Else():
                    m.next = "fetch"
            with m.State("fetch"):
                m.d.comb += arrives.eq(movers.read_data.valid)
                with m.If(arrives):
                    m.d.sync += word.eq(Cat(word[self.row_bits :], movers.read_data.payload))
                    m.d.sync += left.eq(left - 1)
                with m.If(left == 0):
                    m.next = "read"
            with m.State("read"):
                m.next = "run"
            with m.State("run"):
                m.d.comb += is_running.eq(1)
                with m.If(Cat(engine.done == engine.count for engine in engines).all()):
                    m.next = "ask"
            with m.State("answer"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "idle"

    def _transfer(self, m: Module, engine: _Engine, movers: Movers, pad: Scratchpad) -> None:
        """One span at a time, so the movers are always ready for the next."""
        now, beat = engine.now, Signal(self.degree.bit_length() + 3)
        stores = wire(m, "stores", engine.does(Op.STORE))
        for access in (pad.load, pad.store):
            m.d.comb += [access.slot.eq(now.result), access.row.eq(beat)]
        for spans, is_asked in ((movers.reads, ~stores), (movers.writes, stores)):
            m.d.comb += spans.payload.eq(Cat(now.factor, now.offset))
            m.d.comb += spans.valid.eq(engine.start & is_asked)
        moves = Signal()
        left = Countdown(m, "rows_left", now.offset[: len(beat)], ~engine.is_busy, moves)
        has_more = wire(m, "has_more", engine.is_busy & left.any)

        arrives = wire(m, "row_arrives", engine.is_busy & movers.read_data.valid)
        m.d.comb += pad.load.data.eq(movers.read_data.payload)
        m.d.comb += pad.load.enable.eq(arrives & engine.does(Op.LOAD))
        m.d.comb += self.ntt.twiddles.payload.eq(movers.read_data.payload)
        m.d.comb += self.ntt.twiddles.valid.eq(arrives & engine.does(Op.TWIDDLES))
        if self.ntt.tables > 1:
            m.d.comb += self.ntt.filled_table.eq(now.result)

        sink = movers.write_data
        leaves = wire(m, "row_leaves", has_more & stores & (sink.ready | ~sink.valid))
        m.d.comb += [pad.store.enable.eq(leaves), sink.payload.eq(pad.store.data)]
        m.d.sync += sink.valid.eq(leaves | sink.valid & ~sink.ready)

        m.d.comb += engine.finish.eq(engine.is_busy & ~has_more & movers.written)
        m.d.comb += moves.eq(arrives | leaves)
        with m.If(~engine.is_busy):
            m.d.sync += beat.eq(0)
        with m.Elif(moves):
            m.d.sync += beat.eq(beat + 1)

    def _operate(self, m: Module, engine: _Engine, command: Any, pad: Scratchpad) -> None:
        """Stream the operands' rows into one operator, and its rows into the result's slot."""
        now = engine.now
        last = ((1 << command.log_degree) - 1)[self.lanes.bit_length() - 1 :][: len(pad.a.row)]
        last, is_reading, turn = register(m, "last_row", last), Signal(), Signal.like(pad.a.row)
        # An instruction is there from its start, and so is decoded before its first row is read.
        adds, multiplies, transforms, maps = (
            register(m, f"does_{ops[0].name.lower()}", engine.does(*ops))
            for ops in (
                [Op.ADD, Op.SUBTRACT],
                [Op.MULTIPLY],
                [Op.NTT, Op.INTT],
                [Op.AUTOMORPHISM, Op.PERMUTE],
            )
        )
        # The NTT begins with a limb's last row, which therefore waits until it has the settings.
        is_granted, has_rows = Signal(), Signal()
        may_begin = wire(m, "may_begin", has_rows & transforms & ~self.ntt.is_working)
        m.d.sync += is_granted.eq(may_begin)
        m.d.comb += is_reading.eq(has_rows & (~transforms | (turn != last) | is_granted))
        is_final = wire(m, "is_final", is_reading & (turn == last))
        m.d.sync += has_rows.eq(engine.start & ~engine.does(Op.COLLECT) | has_rows & ~is_final)
        m.d.sync += turn.eq(Mux(has_rows, turn + is_reading, 0))
        # The SBT's and the NTT's settings outlast their instruction.
        held = Signal(INSTRUCTION, reset_less=True)
        lends = Signal(reset_less=True)
        with m.If(may_begin | has_rows & multiplies):
            m.d.sync += [held.eq(now), lends.eq(transforms)]

        def stream(access: Access, slot: Value, enable: Value) -> None:
            m.d.comb += [access.slot.eq(slot), access.enable.eq(enable)]
            with m.If(access.enable):
                m.d.sync += access.row.eq((access.row + 1) & last)

        # A product's addend is read only when MA is about to need it.
        is_late = valid_after(m, "addend_due", has_rows & multiplies, self.product_stages)
        wants_c = wire(m, "wants_c", has_rows & adds | is_late)
        stream(pad.a, now.a, valid_after(m, "a_due", is_reading, 1))
        stream(pad.b, now.b, has_rows & multiplies & ~now.b_is_constant)
        stream(pad.c, now.c, wants_c & ~now.c_is_constant)
        b = Mux(now.b_is_constant, now.factor.replicate(self.lanes), pad.b.data)
        c = Mux(now.c_is_constant, now.offset.replicate(self.lanes), pad.c.data)
        a = register(m, "a", pad.a.data)
        b, c = (register(m, name, x, cycles=READ_STAGES - 1) for name, x in (("b", b), ("c", c)))
        is_valid = valid_after(m, "operands_valid", is_reading, READ_STAGES)

        self._arithmetic(m, now, held, (a, b, c), is_valid, multiplies, lends)
        m.d.comb += self.ma.i.valid.eq(valid_after(m, "terms_valid", wants_c, READ_STAGES))
        ntt, auto = m.submodules.ntt, m.submodules.auto = self.ntt, self.auto
        m.d.comb += [
            ntt.inverse.eq(held.op[0]),
            ntt.table_rows.eq(command.table_rows),
        ]
        m.d.comb += [
            auto.transformed.eq(register(m, "permutes", engine.does(Op.PERMUTE))),
            auto.exponent.eq(now.factor),
        ]
        m.d.comb += ntt.log_size.eq(command.log_degree)
        if ntt.tables > 1:
            m.d.comb += ntt.read_table.eq(held.factor)
        for unit, own in ((ntt, held), (auto, now)):
            m.d.comb += [unit.log_degree.eq(command.log_degree), unit.modulus.eq(own.modulus)]
        enters = valid_after(m, "enters", is_reading & transforms, READ_STAGES)
        m.submodules.router = router = Module()
        moved, routing = route(router, ntt, auto, a, enters, maps, last), self.routing_stages
        m.d.comb += [auto.i.payload.eq(a), auto.i.valid.eq(is_valid & maps)]
        m.d.comb += ntt.i.payload.eq(moved)
        m.d.comb += ntt.i.valid.eq(valid_after(m, "entered", enters, routing))
        collects, taken = Signal(), Signal.like(turn)
        m.d.comb += [auto.o.ready.eq(1), ntt.o.ready.eq(collects)]
        takes = wire(m, "takes", collects & ntt.o.valid)
        with m.If(engine.start):
            waits = engine.does(Op.COLLECT) | engine.does(Op.NTT, Op.INTT) & ~now.defers
            m.d.sync += [collects.eq(waits), taken.eq(0)]
        with m.Elif(takes):
            m.d.sync += [collects.eq(taken != last), taken.eq(taken + 1)]

        total = register(m, "total", self.ma.o.payload.as_value())
        is_moved = valid_after(m, "is_moved", takes | auto.o.valid, routing)
        result = Mux(is_moved, moved, total)
        m.d.comb += pad.result.data.eq(register(m, "result", result, cycles=WRITE_STAGES))
        is_result = valid_after(m, "total_valid", self.ma.o.valid, 1) | is_moved
        stream(pad.result, now.result, valid_after(m, "result_valid", is_result, WRITE_STAGES))
        begins = is_final & transforms & now.defers
        has_begun = valid_after(m, "has_begun", begins, READ_STAGES + routing)
        m.d.comb += engine.finish.eq(pad.result.enable & (pad.result.row == last) | has_begun)

    def _arithmetic(
        self,
        m: Module,
        now: Any,
        held: Any,
        rows: tuple[Value, ...],
        is_valid: Value,
        multiplies: Value,
        transforms: Value,
    ) -> None:
        """MM feeds SBT, and SBT feeds MA. The NTT takes MM's place at the SBT while it works."""
        ma, mm, sbt = self.ma, self.mm, self.sbt
        m.submodules.ma, m.submodules.mm, m.submodules.sbt = ma, mm, sbt
        self.ntt.share(m, mm, sbt, transforms)
        m.d.comb += [ma.o.ready.eq(1), mm.i.valid.eq(is_valid & multiplies)]
        m.d.comb += [getattr(sbt, name).eq(held[name]) for name in sbt.reducer.members]
        m.d.comb += [
            ma.modulus.eq(now.modulus),
            ma.subtract.eq(register(m, "subtracts", now.op == Op.SUBTRACT)),
        ]

        a, b, c = ([row.word_select(lane, WIDTH) for lane in range(self.lanes)] for row in rows)
        m.d.comb += mm.i.payload.eq(Cat(zip(a, b, strict=True)))
        wait = self.product_stages - mm.latency - sbt.latency
        reduced = register(m, "reduced", sbt.o.payload.as_value(), cycles=wait)
        terms = wire(m, "terms", Mux(multiplies, reduced, rows[0]))
        m.d.comb += ma.i.payload.eq(Cat((terms.word_select(n, WIDTH), x) for n, x in enumerate(c)))
