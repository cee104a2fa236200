"""The Paillier controller: runs one micro-program on five items an engine, all in step."""

from typing import Any, NamedTuple

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..pipeline import register, select, valid_after
from . import microcode
from .engine import STAGES, Rounds
from .isa import ADDRESS_BITS, KEY_ROWS, MODULI, POINTER, SLOTS, WORD, WORK_NUMBERS, Ahe, Sizes
from .microcode import POWER_WINDOW, Space
from .scratchpad import ram, read_port, unit, write_port
from .serial import QUARTERS

#: The cycles from an item's turn to its operands' arrival at an engine.
FETCH_CYCLES = 15
#: Of those, until the step is decoded, and until the exponent's digit is known.
_DECODED, _DIGIT = 4, 10


class _Who(NamedTuple):
    """Whose turn it is: the item's place in its wave, its quarter, and its number."""

    thread: Value
    quarter: Value
    item: Value


class Controller(wiring.Component):
    """In each step of `Sizes.step_cycles`, item j has cycles 4 j to 4 j + 3 to fetch its operands.

    Every pass takes as long as any other, so results never collide, and one operand bus and one
    result bus serve all the engines. A step ends with a round to spare, so whatever is decoded from
    it holds still until its last item has been fetched. `key` writes the moduli and the table, a
    row at a time.
    """

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self._word_bits = (sizes.row_words - 1).bit_length()
        self._tag = data.StructLayout(
            {"row": ADDRESS_BITS, "word": self._word_bits, "shares": 1, "is_kept": 1}
            | {"thread": range(sizes.threads)}
        )
        super().__init__(
            {
                **unit(SLOTS["ahe"]),
                "work": In(ADDRESS_BITS),
                "key": In(sizes.geometry.quarter),
                "key_row": In(range(KEY_ROWS + sizes.table_rows)),
                "key_valid": In(1),
                "reads": Out(read_port(sizes)).array(4),
                "write": Out(write_port(sizes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engines = [Rounds(self.sizes.geometry, self._tag.size) for _ in range(self.sizes.engines)]
        for number, engine in enumerate(engines):
            m.submodules[f"engine{number}"] = engine
        m.submodules.digits = digits = ram(len(engines[0].digit), self.sizes.threads)
        is_running, is_issuing = self._sequence(m)
        self._fetch(m, engines, is_issuing, digits.read_port())
        is_done = self._retire(m, engines, digits.write_port())
        in_flight = Signal(range(2 * QUARTERS * self.sizes.threads))
        m.d.sync += in_flight.eq(in_flight + is_issuing - is_done)
        m.d.comb += self.busy.eq(is_running | (in_flight != 0))
        return m

    def _sequence(self, m: Module) -> tuple[Value, Value]:
        """Count through cycles, steps, a loop's turns, and waves of items.

        Gives whether it runs, and whether the turn of two cycles ago had an item.
        """
        sizes, order = self.sizes, self.instruction
        words, starts = microcode.rom()
        m.submodules.rom = rom = Memory(
            shape=microcode.WORD, depth=len(words), init=words, attrs={"ram_style": "block"}
        )
        port = rom.read_port()
        # The ROM's word comes late in its cycle, so all but the exponent's fetch use a copy.
        self._step = port.data
        step = data.View(microcode.WORD, register(m, "step", port.data.as_value()))
        self._held_step = step
        # The engines' phase starts at 0, and must be 0 when a lowest quarter reaches them.
        self._quarter = Signal(2, init=FETCH_CYCLES % QUARTERS)
        self._turn = turn = Signal(range(sizes.step_cycles // QUARTERS))
        self._wave, self._taken = wave, taken = Signal.like(order.length), Signal(14)
        is_waiting, is_running, entry = Signal(), Signal(), Signal.like(port.addr)
        m.d.comb += entry.eq(Array(starts.get(operation, 0) for operation in Ahe)[order.operation])

        # ceil(bits / window), by a reciprocal that is exact for 15-bit numbers.
        turns = [
            register(m, "turns", ((order.bits + window - 1) * -(-(1 << 18) // window))[18:32])
            for window in (sizes.window, 1, POWER_WINDOW)
        ]
        self._count = register(
            m, "count", (select(m, "turns", port.data.window, turns) - taken)[:14]
        )
        left = register(m, "items_left", order.length - wave)
        repeats = register(m, "repeats", step.ends_loop & (self._count > 1))
        has_more = register(m, "has_more", left > sizes.threads)

        m.d.sync += self._quarter.eq(self._quarter + 1)
        with m.If(self.start):
            m.d.sync += is_waiting.eq((order.operation != Ahe.NOP) & (order.length != 0))
            m.d.sync += [port.addr.eq(entry), wave.eq(0)]
        with m.Elif(self._quarter == QUARTERS - 1):
            m.d.sync += [is_waiting.eq(0), is_running.eq(is_running | is_waiting)]
            m.d.sync += turn.eq(turn + is_running)
            with m.If(turn == sizes.step_cycles // QUARTERS - 1):
                m.d.sync += turn.eq(0)
                with m.If(repeats):
                    m.d.sync += [port.addr.eq(port.addr - step.back), taken.eq(taken + 1)]
                with m.Elif(step.ends_program):
                    m.d.sync += [port.addr.eq(entry), taken.eq(0), wave.eq(wave + sizes.threads)]
                    m.d.sync += is_running.eq(has_more)
                with m.Else():
                    m.d.sync += [
                        port.addr.eq(port.addr + 1),
                        taken.eq(Mux(step.ends_loop, 0, taken)),
                    ]
        has_turn = valid_after(m, "has_turn", is_running & (turn < sizes.threads), 1)
        is_issuing = valid_after(m, "is_issuing", has_turn & (register(m, "turn", turn) < left), 1)
        return is_waiting | is_running, is_issuing

    def _locate(self, m: Module, name: str, place: Any, who: _Who, digit: Value) -> data.View:
        """Where a quarter of an operand lies, two cycles later."""
        order, (thread, quarter, item) = self.instruction, who
        pointers = [order[field].as_value() for field in ("x", "y", "z", "out")]
        pointer = register(m, f"{name}_pointer", select(m, name, place.space[:2], pointers))
        pointer = data.View(POINTER, pointer)
        is_work = register(m, f"{name}_is_work", place.space >= Space.WORK)
        swaps = (place.space == Space.SWAP) & self._count[0]
        number = register(m, f"{name}_number", place.number ^ Mux(swaps, 2, 0))
        has_digit = register(m, f"{name}_has_digit", place.space == Space.WINDOW)

        # Its row counts from the pointer's, or from the work area's.
        near, shares = Signal(self._tag, name=f"{name}_near", reset_less=True), pointer.shares
        m.d.sync += [near.word.eq(0), near.shares.eq(0), near.is_kept.eq(1), near.thread.eq(thread)]
        with m.If(is_work):
            own = thread * WORK_NUMBERS + number + Mux(has_digit, 2 * digit, 0)
            m.d.sync += near.row.eq(Cat(quarter, own))
        with m.Elif(shares):
            m.d.sync += near.row.eq(item[self._word_bits :])
            m.d.sync += [near.word.eq(item), near.shares.eq(1), near.is_kept.eq(quarter == 0)]
        with m.Else():
            offset = Mux(pointer.stride[0], item, 0) + Mux(pointer.stride[1], item << 1, 0)
            m.d.sync += near.row.eq(Cat(quarter, offset + number))
        found = Signal(self._tag, name=name, reset_less=True)
        m.d.sync += [found.eq(near), found.row.eq(near.row + Mux(is_work, self.work, pointer.row))]
        return found

    def _digit(self, m: Module, is_issuing: Value, who: _Who) -> Value:
        """The exponent's digit for this item and turn of a loop. `who` is at `_DECODED`."""
        step, port, bits = self._step, self.reads[0], self.sizes.geometry.quarter
        later = (self._count - 1)[:14]
        position = Mux(step.window == 0, later * self.sizes.window, later * POWER_WINDOW)
        position = register(m, "position", position[:14])
        quarter, start = Signal(2, reset_less=True), Signal(14, reset_less=True)
        for number in range(QUARTERS):
            with m.If(position >= bits * number):
                m.d.sync += [quarter.eq(number), start.eq(bits * number)]
        found = self._locate(m, "exponent", step.exponent, who._replace(quarter=quarter), 0)
        m.d.comb += port.row.eq(found.row)
        m.d.comb += port.valid.eq(valid_after(m, "wanted", is_issuing, 4))
        offset = register(m, "offset", (position - start)[: (bits - 1).bit_length()])
        start = register(m, "start", offset + found.word * WORD, cycles=2)
        size, row = max(self.sizes.window, POWER_WINDOW), register(m, "exponent_row", port.data)
        nearby = register(m, "nearby", row.bit_select(start[5:].shift_left(5), 31 + size))
        digit = nearby.bit_select(register(m, "place", start[:5]), size)
        return register(
            m, "digit", Mux(step.window == 0, digit[: self.sizes.window], digit[:POWER_WINDOW])
        )

    def _key(self, m: Module, quarter: Value, digit: Value) -> tuple[Value, Value, Value]:
        """The step's reciprocal, and quarters of its modulus and table entry three cycles later."""
        sizes, step, row, bits = self.sizes, self._held_step, self.key_row, len(self.key)
        m.submodules.moduli = moduli = ram(bits, MODULI * QUARTERS)
        m.submodules.table = table = ram(bits, sizes.table_rows)
        half = register(m, "half", Cat(step.b.number[0], (self._count - 1)[:14]))
        before = register(m, "before", half.shift_left(sizes.window) - half - 1)
        entry, quarter = register(m, "entry", before + digit), register(m, "key_quarter", quarter)
        outputs = []
        for memory, first, number in ((moduli, 0, step.modulus), (table, KEY_ROWS, entry)):
            write, read = memory.write_port(), memory.read_port()
            m.d.comb += [write.addr.eq(row - first), write.data.eq(self.key)]
            m.d.comb += write.en.eq(self.key_valid & (row >= first) & (row < first + memory.depth))
            m.d.sync += read.addr.eq(Cat(quarter, number))
            outputs.append(read.data)
        reciprocals = Array(
            Signal(sizes.geometry.excess + 1, name="reciprocal") for _ in range(MODULI)
        )
        for number, reciprocal in enumerate(reciprocals):
            with m.If(self.key_valid & (row == MODULI * QUARTERS + number)):
                m.d.sync += reciprocal.eq(self.key)
        return register(m, "reciprocal", reciprocals[step.modulus]), outputs[0], outputs[1]

    def _fetch(self, m: Module, engines: list[Rounds], is_issuing: Value, digits: Any) -> None:
        """After the digit, four cycles read the operands, and one chooses among them."""
        step, bits = self._held_step, self.sizes.geometry.quarter
        thread = register(m, "thread", self._turn, cycles=_DECODED - 1)
        who = _Who(
            register(m, "thread", thread),
            register(m, "quarter", self._quarter, cycles=_DECODED),
            register(m, "item", (self._wave + thread)[: ADDRESS_BITS + self._word_bits]),
        )
        digit = self._digit(m, is_issuing, who)
        who = _Who(*(register(m, "who", x, cycles=_DIGIT - _DECODED) for x in who))
        reciprocal, modulus, entry = self._key(
            m, register(m, "late_quarter", who.quarter), register(m, "late_digit", digit)
        )
        is_lowest = register(m, "is_lowest", who.quarter == 0, cycles=4)
        is_identity = register(m, "is_identity", digit == 0, cycles=4)
        is_reading = valid_after(m, "is_reading", is_issuing, _DIGIT)
        operands = {"modulus": register(m, "modulus", modulus), "reciprocal": reciprocal}
        for name, port in zip("abc", self.reads[1:], strict=True):
            place = step[name]
            value = Signal(bits, name=name, reset_less=True)
            found = self._locate(m, f"{name}_place", place, who, digit)
            m.d.comb += [port.row.eq(found.row), port.valid.eq(is_reading)]
            found = data.View(self._tag, register(m, f"{name}_found", found.as_value(), cycles=2))
            row = register(m, f"{name}_row", port.data)
            share = Mux(is_lowest, row.word_select(found.word, WORD), 0)
            m.d.sync += value.eq(Mux(found.shares, share, row[:bits]))
            with m.If(place.space == Space.SMALL):
                m.d.sync += value.eq(is_lowest & place.number[0])
            if name == "b":
                with m.If(place.space == Space.TABLE):
                    m.d.sync += value.eq(Mux(is_identity, is_lowest & ~place.number[1], entry))
            if name == "c":
                with m.If(place.space == Space.DIGIT):
                    m.d.sync += value.eq(Mux(is_lowest, digits.data, 0))
            operands[name] = value
        m.d.sync += digits.addr.eq(register(m, "digit_thread", who.thread, cycles=2))
        target = self._locate(m, "target", step.target, who, digit)
        operands |= {
            "tag": register(m, "tag", target.as_value(), cycles=3),
            "operation": step.operation,
        }
        is_loading = valid_after(m, "is_loading", is_issuing, FETCH_CYCLES - 3)
        loaded = register(m, "loaded", who.thread, cycles=FETCH_CYCLES - _DIGIT - 1)
        for number, engine in enumerate(engines):
            m.d.comb += [getattr(engine, name).eq(value) for name, value in operands.items()]
            is_its_turn = (loaded >= STAGES * number) & (loaded < STAGES * (number + 1))
            m.d.sync += engine.load.eq(is_loading & is_its_turn)

    def _retire(self, m: Module, engines: list[Rounds], digits: Any) -> Value:
        write, tag = self.write, Signal(self._tag, reset_less=True)
        value = Signal(len(engines[0].value), reset_less=True)
        m.d.sync += digits.en.eq(Cat(engine.done for engine in engines).any())
        for engine in engines:
            with m.If(engine.done):
                m.d.sync += [value.eq(engine.value), tag.eq(engine.done_tag)]
                m.d.sync += digits.data.eq(engine.digit)
        m.d.comb += [digits.addr.eq(tag.thread), write.row.eq(tag.row)]
        m.d.comb += write.valid.eq(digits.en & tag.is_kept)
        m.d.comb += write.data.eq(Mux(tag.shares, value[:WORD].replicate(len(write.words)), value))
        m.d.comb += write.words.eq(Mux(tag.shares, 1 << tag.word, -1))
        return digits.en
