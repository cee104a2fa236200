"""The fused NTT of Poseidon and Trident: radix-2^k blocks on diagonally banked buffers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from . import rules
from .arithmetic import MAX_WIDTH
from .barrett import Barrett
from .fused_block import FusedBlock
from .fused_plan import FusedPlan
from .pipeline import lane_ram, register, select, valid_after, wire
from .switches import exchanged, registered, skewed

MOST_FUSION = 4


class FusedNtt(wiring.Component):
    """The negacyclic NTT or its inverse, in phases of `fusion` stages on `blocks` fused blocks.

    It goes from natural to bit-reversed order, or back if `inverse` is set. Each beat is a row of
    `blocks` 2^`fusion` words of `width` bits, and the modulus's settings are Barrett's. Each turn
    fills a buffer with 2^`log_size` words, at most `degree`, which are polynomials of
    2^`log_degree` coefficients. So one core serves long transforms and batches of short ones.
    Before them, `twiddles` takes the `table_rows` rows of a table, which depend on the direction
    and on both sizes.

    With two `tables`, transforms read the one that `read_table` names, while `twiddles` may fill
    the one that `filled_table` names.

    Phase t works on index bits from t `fusion` up, and the top phase may have fewer stages. Two
    buffers take turns. A word's bank is the XOR of its index's row-sized digits, which stores each
    stride on a diagonal: the words of any run of adjacent index bits lie in different banks.

    With `twist`, the phase below the top one has a single stage, and multiplies each word by a
    twiddle of its own. That leaves cyclic transforms which all share one table, as in the four-step
    FFT. A table then has 1.5 N words for 3.5 N at fusion 3. It adds a phase unless log2 `degree` is
    1 modulo `fusion`.

    `latency` is the cycles from a lone buffer's first beat in to its first beat out, `interval` is
    the mean cycles a buffer in a long batch, and the blocks work in `busy` of them.
    """

    role = "ntt"

    def __init__(
        self,
        *,
        degree: int = 1024,
        width: int = 32,
        fusion: int = 3,
        blocks: int = 1,
        tables: int = 1,
        twist: bool = False,
    ) -> None:
        self.tables = rules.in_range("tables", tables, 1, 2)
        self.fusion = rules.in_range("fusion", fusion, 1, MOST_FUSION)
        self.degree = rules.power_of_two("degree", degree, 1 << fusion, 1 << 17)
        self.width = rules.in_range("width", width, (2 * degree).bit_length(), MAX_WIDTH)
        self.blocks = rules.power_of_two("blocks", blocks, 1, min(degree, 512) >> fusion)
        self.lanes = blocks << fusion
        self._block = FusedBlock(fusion, self._reducer())
        self._plan = FusedPlan(degree, blocks, self._block, rules.flag("twist", twist))
        self._bits, self._lane_bits = self._plan.bits, self._plan.lane_bits
        #: Whether a buffer is being transformed, or waits for that.
        self.is_working = Signal()
        #: The distinct amounts by which the phases turn the bits of a word's place.
        self._turns = sorted({x % self._lane_bits for x in self._plan.starts})
        #: The bits of a bank's number that depend on the step. A stage switches two of them.
        self._skew_bits = min(self._lane_bits, self._bits - self._lane_bits)
        self._read_stages = 4 + self._skew_bits // 2
        self._depth = self._read_stages + self._block.latency + 1 + self._skew_bits // 2
        self.latency, self.interval, self.busy = self.timing()

        row = stream.Signature(data.ArrayLayout(width, self.lanes))
        sizes = dict.fromkeys(("log_size", "log_degree"), In(range(self._bits + 1)))
        sizes["table_rows"] = In(range(self._plan.table_rows() + 1))
        self._choices = ("read_table", "filled_table") if tables > 1 else ()
        sizes |= dict.fromkeys(self._choices, In(1))
        ports = {"inverse": In(1), "twiddles": In(row), "i": In(row), "o": Out(row)}
        super().__init__({**self._block.reducer.members, **sizes, **ports})

    def _reducer(self) -> Barrett:
        return Barrett(self.width)

    def timing(
        self, *, degree: int | None = None, size: int | None = None
    ) -> tuple[int, float, int]:
        """`latency`, `interval` and `busy` at the `degree` and `size` that `settings` takes."""
        _, size_bits, windows = self._plan.phases(degree, size)
        rows = 1 << (size_bits - self._lane_bits)
        gaps = [self._depth + (1 << high) - (1 << low) - rows for low, high in pairwise(windows)]
        work = rows * len(windows) + sum(max(0, gap) for gap in gaps)
        latency = rows + work + self._depth + 1
        return latency, max(work, (latency + rows) / 2), rows * len(windows)

    def settings(
        self, modulus: int, *, degree: int | None = None, size: int | None = None
    ) -> dict[str, int]:
        """The value of each setting port for this `modulus`, by name.

        `degree` is a polynomial's, by default the core's. `size` is the words in one turn's buffer,
        by default the least that holds a polynomial.
        """
        bits, size_bits, _ = self._plan.phases(degree, size)
        rows = self._plan.table_rows(degree, size)
        sizes = {"log_degree": bits, "log_size": size_bits, "table_rows": rows}
        return self._block.reducer.settings(modulus) | sizes | dict.fromkeys(self._choices, 0)

    def twiddle_table(
        self, modulus: int, degree: int, root: int, inverse: bool, *, size: int | None = None
    ) -> list[int]:
        """The words to send on `twiddles`.

        Args:
            modulus: The prime.
            degree: A polynomial's.
            root: A root of X^degree + 1 modulo the prime.
            inverse: Whether the table is for the inverse transform.
            size: As in `settings`.
        """
        return self._plan.twiddle_table(modulus, degree, root, inverse, size)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # A buffer is loaded, started, finished and unloaded in turn. Each count is modulo 4, and
        # its low bit is the buffer that is next for that step.
        loaded, started, finished, unloaded = (
            Signal(2, name=name) for name in ("loaded", "started", "finished", "unloaded")
        )
        rows = self.degree // self.lanes
        banks = [
            [
                self._memory(m, f"buffer{side}_{bank}", self.width, rows)
                for bank in range(self.lanes)
            ]
            for side in range(2)
        ]
        reads = [[bank.read_port() for bank in side] for side in banks]
        writes = [[bank.write_port() for bank in side] for side in banks]
        last_row = wire(m, "last_row", self._row_mask(self.log_size))

        self._load(m, writes, loaded, last_row, has_room=(loaded ^ unloaded) != 2)
        self._unload(m, reads, unloaded, last_row, has_result=finished != unloaded)
        issue, step = self._sequence(m, started, last_row, has_work=loaded != started)
        self._transform(m, reads, writes, issue, step, finished)
        m.d.comb += self.is_working.eq(loaded != finished)
        return m

    def _memory(self, m: Module, name: str, bits: int, depth: int) -> Memory:
        m.submodules[name] = memory = lane_ram(bits, depth)
        return memory

    def _row_mask(self, log_words: Value) -> Value:
        """The number of the last row of 2^`log_words` words."""
        return Cat(log_words > bit for bit in range(self._lane_bits, self._bits))

    def _fold(self, index: Value) -> Value:
        """The bank of a step's or a row's first index."""
        return Cat(index[place :: self._lane_bits].xor() for place in range(self._skew_bits))

    def _banked(self, m: Module, name: str, words: Sequence[Value], skew: Value) -> list[Value]:
        """A row of `i` in the banks' order, or one of the banks in `o`'s."""
        return skewed(m, name, words, skew)

    def _load(
        self, m: Module, writes: list[Any], loaded: Signal, last_row: Value, has_room: Value
    ) -> None:
        row = Signal(len(last_row), name="load_row")
        m.d.comb += self.i.ready.eq(has_room)
        beat = wire(m, "load_beat", self.i.valid & self.i.ready)
        words = self._banked(m, "load", list(self.i.payload), wire(m, "load_skew", self._fold(row)))
        for side, ports in enumerate(writes):
            enable = wire(m, f"load{side}", beat & (loaded[0] == side))
            for port, word in zip(ports, words, strict=True):
                m.d.comb += [port.addr.eq(row), port.data.eq(word), port.en.eq(enable)]
        with m.If(beat):
            m.d.sync += [row.eq((row + 1) & last_row), loaded.eq(loaded + (row == last_row))]

    def _unload(
        self, m: Module, reads: list[Any], unloaded: Signal, last_row: Value, has_result: Value
    ) -> None:
        row, last = Signal(len(last_row), name="unload_row"), Signal(name="unload_last")
        skew = Signal(self._skew_bits, name="unload_skew")
        # The banks' read registers hold the beat, so a buffer is kept until its last beat is taken.
        advance = wire(m, "unload_advance", self.o.ready | ~self.o.valid)
        fetch = wire(m, "unload_fetch", has_result & ~last)
        for port in (*reads[0], *reads[1]):
            m.d.comb += [port.addr.eq(row), port.en.eq(advance)]
        words = [
            wire(m, f"unloaded{bank}", Mux(unloaded[0], second.data, first.data))
            for bank, (first, second) in enumerate(zip(*reads, strict=True))
        ]
        m.d.comb += self.o.payload.eq(Cat(self._banked(m, "unload", words, skew)))
        with m.If(advance):
            m.d.sync += [self.o.valid.eq(fetch), skew.eq(self._fold(row))]
            m.d.sync += [last.eq(fetch & (row == last_row)), unloaded.eq(unloaded + last)]
            m.d.sync += row.eq((row + fetch) & last_row)

    def _sequence(
        self, m: Module, started: Signal, last_row: Value, has_work: Value
    ) -> tuple[Value, dict[str, Value]]:
        """Whether a step is issued in this cycle, and its description."""
        fusion, lane_bits, starts = self.fusion, self._lane_bits, self._plan.starts
        phase, step = Signal(range(len(starts)), name="phase"), Signal(len(last_row), name="step")
        pause = Signal(range(self._depth + 1), name="pause")
        table_start = Signal(len(self.table_rows), name="table_start")
        top = Signal.like(phase, name="top_phase")
        for number, start in enumerate(starts):
            with m.If(self.log_degree > start):
                m.d.comb += top.eq(number)
        # A buffer is loaded at least a cycle before its first step, so these have settled.
        last_row = register(m, "last_step", last_row)
        is_last = wire(m, "is_last", phase == register(m, "last_phase", Mux(self.inverse, top, 0)))
        idle = register(m, "idle", (self._depth - 1 - self._row_mask(self.log_size)).as_unsigned())
        # The table has a row for each value of a polynomial's index bits above the window.
        within = register(m, "within", self._row_mask(self.log_degree))

        def by_phase(name: str, masks: Sequence[int]) -> Value:
            options = [Const(mask, self._bits) for mask in masks]
            return wire(m, name, select(m, name, phase, options)[: len(last_row)] & last_row)

        # The index bits below those that a phase's rows span.
        masks = [(1 << start) - 1 for start in starts]
        below, changes = by_phase("below", masks), [a ^ b for a, b in pairwise(masks)]
        # A step needs results of the last phase from at most this many steps past its own.
        reach = Mux(self.inverse, by_phase("up", [*changes, 0]), by_phase("down", [0, *changes]))
        gap = wire(m, "gap", reach + idle.as_signed())
        twists: Value = Const(0)
        if self._plan.twist in starts:
            twists = wire(m, "twists", phase == starts.index(self._plan.twist))
            spans = (max(self._plan.period(self._bits, x) - lane_bits, 0) for x in starts)
            within &= by_phase("period", [(1 << span) - 1 for span in spans])
        is_row_end = wire(m, "table_row_ends", ((step & below) == below) & ~twists)
        is_last_row = wire(m, "table_phase_ends", (step & within & ~below) == (within & ~below))
        table_row = Signal(len(self.table_rows), name="table_row")

        issue = wire(m, "issue", has_work & (pause == 0))
        with m.If(~has_work | issue & (step == last_row) & is_last):
            m.d.sync += phase.eq(Mux(self.inverse, 0, top))
        with m.Elif(issue & (step == last_row)):
            m.d.sync += phase.eq(phase + Mux(self.inverse, 1, -1))
        with m.If(pause != 0):
            m.d.sync += pause.eq(pause - 1)
        with m.If(issue):
            m.d.sync += step.eq((step + 1) & last_row)
            with m.If(step == last_row):
                m.d.sync += started.eq(started + is_last)
                m.d.sync += pause.eq(Mux(is_last | gap[-1], 0, gap))
                following = Mux(is_last, 0, table_row + ~twists)
                m.d.sync += [row.eq(following) for row in (table_row, table_start)]
            with m.Elif(is_row_end):
                m.d.sync += table_row.eq(Mux(is_last_row, table_start, table_row + 1))

        base = wire(m, "base", (step & ~below).shift_left(lane_bits) | step & below)
        actives = [
            Cat((self.log_degree > bit) & (bit < end) for bit in range(start, start + fusion))
            for start, end in pairwise([*starts, self._bits])
        ]
        turns = self._turns
        rotations = [Const(turns.index(x % lane_bits), range(len(turns))) for x in starts]
        return issue, {
            "buffer": started[0],
            "upper": base[lane_bits:],
            "window": below ^ below.shift_right(lane_bits),
            "skew": self._fold(base),
            "rotation": select(m, "rotation", phase, rotations),
            "active": select(m, "active", phase, actives),
            "table_row": Mux(twists, step, table_row) if self._plan.twist in starts else table_row,
            "twists": twists,
            "last": (step == last_row) & is_last,
        }

    def _addresses(self, m: Module, name: str, step: Any) -> list[Value]:
        """Each bank's address: the window's bits say which of the step's words it holds."""
        size, lane_bits = len(step.window), self._lane_bits

        def spread(lane: Value) -> Value:
            return Cat(lane[place % lane_bits] for place in range(size))

        first = wire(
            m, name, step.upper | step.window & spread(Cat(step.skew, Const(0, lane_bits)))
        )
        return [first ^ step.window & spread(Const(bank, lane_bits)) for bank in range(self.lanes)]

    def _rotated(
        self, m: Module, name: str, words: Sequence[Value], rotation: Value, sign: int
    ) -> list[Value]:
        """Turn the bits of each word's place, so that a phase's stages are on the lowest ones."""
        bits = self._lane_bits
        turns, turned = [sign * turn % bits for turn in self._turns], []
        for place in range(self.lanes):
            options = [words[(place << x | place >> (bits - x)) % self.lanes] for x in turns]
            word = select(m, f"{name}{place}", rotation, options)
            turned.append(register(m, f"{name}_{place}", word))
        return turned

    def _twiddles(self, m: Module, address: Value, twists: Value) -> list[list[Value]]:
        """Each block's twiddles, two cycles after their row's address."""
        row, part = Signal.like(address, name="fill_row"), Signal(range(self._plan.row_beats))
        m.d.comb += self.twiddles.ready.eq(1)
        has_twist = self._plan.twist in self._plan.starts
        # The twist's rows come last, and have their own half of the first entries' memories.
        has_filled, fills_twist = Signal(name="has_filled"), Signal(name="fills_twist")
        if has_twist:
            m.d.comb += fills_twist.eq(has_filled | (self.table_rows == 0))
        is_last = Mux(fills_twist, row == self._row_mask(self.log_size), row + 1 == self.table_rows)
        with m.If(self.twiddles.valid):
            m.d.sync += part.eq(part + 1)
            with m.If((part == self._plan.row_beats - 1) | fills_twist):
                m.d.sync += [part.eq(0), row.eq(Mux(is_last, 0, row + 1))]
                with m.If(is_last):
                    m.d.sync += has_filled.eq(~fills_twist & (self.log_degree > self._plan.twist))
        words: list[list[Value]] = [[] for _ in range(self.blocks)]
        arriving = list(self.twiddles.payload)
        filled: Value = row
        if self.tables > 1:
            address, filled = Cat(self.read_table, address), Cat(self.filled_table, row)
        is_twisting = register(m, "is_twisting", twists)
        for place in range(len(self._block.entries)):
            beat, port = divmod(place, self._block.radix)
            name, bits = f"table{place}", self.width * self.blocks
            is_shared = has_twist and not beat
            depth = 2 << len(address) if is_shared else self.tables * self._plan.table_rows()
            table = self._memory(m, name, bits, depth)
            write, read = table.write_port(), table.read_port()
            m.d.comb += write.addr.eq(Cat(filled, fills_twist) if is_shared else filled)
            m.d.comb += write.en.eq(self.twiddles.valid & (part == beat))
            m.d.comb += write.data.eq(Cat(arriving[port :: self._block.radix]))
            m.d.comb += read.addr.eq(Cat(address, twists) if is_shared else address)
            for block, twiddles in enumerate(words):
                word = read.data.word_select(block, self.width)
                word = Mux(is_twisting, 0, word) if has_twist and beat else word
                twiddles.append(register(m, f"twiddle{block}_{place}", word))
        return words

    def _transform(
        self,
        m: Module,
        reads: list[Any],
        writes: list[Any],
        issue: Value,
        fields: dict[str, Value],
        finished: Signal,
    ) -> None:
        # What each stage of the pipeline knows of the step that is passing through it.
        layout = data.StructLayout({name: len(value) for name, value in fields.items()})
        packed, at = Cat(*fields.values()), {}
        for stage in range(1, self._depth + 1):
            packed = register(m, f"step{stage}", packed)
            at[stage] = data.View(layout, packed)

        reading, addresses = valid_after(m, "reading", issue, 1), self._addresses(m, "from", at[1])
        for side, ports in enumerate(reads):
            with m.If(reading & (at[1].buffer == side)):
                for port, address in zip(ports, addresses, strict=True):
                    m.d.comb += [port.addr.eq(address), port.en.eq(1)]
        # The first layer of switches chooses the buffer, which stands above the bank's number.
        words = [port.data for side in reads for port in side]
        layers = [self._lane_bits, *range(self._skew_bits)]
        for stage in range(2, self._read_stages - 1):
            known = {**dict(enumerate(at[stage].skew)), self._lane_bits: at[stage].buffer}
            swaps = {bit: known[bit] for bit in layers[2 * stage - 4 :][:2]}
            words = registered(m, f"gathered{stage}", exchanged(words, swaps)[: self.lanes])
        words = self._rotated(m, "operand", words, at[self._read_stages - 1].rotation, 1)

        due = at[self._read_stages + self._block.twiddle_delay - 2]
        twiddles = self._twiddles(m, due.table_row, due.twists)
        results, radix = [], self._block.radix
        for number in range(self.blocks):
            m.submodules[f"block{number}"] = unit = Module()
            operands = words[number * radix : (number + 1) * radix]
            results += self._block.build(
                unit, self, operands, twiddles[number], at[self._read_stages].active
            )

        first = self._read_stages + self._block.latency
        results = self._rotated(m, "result", results, at[first].rotation, -1)
        for stage, low in enumerate(range(0, self._skew_bits, 2), first + 1):
            swaps = dict(enumerate(at[stage].skew[low : low + 2], low))
            # An odd layer shares the LUT that chooses between this word and one being loaded.
            results = [
                (register if stage < self._depth else wire)(m, f"scattered{low}_{bank}", word)
                for bank, word in enumerate(exchanged(results, swaps))
            ]
        writing, step = valid_after(m, "writing", reading, self._depth - 1), at[self._depth]
        addresses = self._addresses(m, "to", step)
        for side, ports in enumerate(writes):
            with m.If(writing & (step.buffer == side)):
                for port, address, word in zip(ports, addresses, results, strict=True):
                    m.d.comb += [port.addr.eq(address), port.data.eq(word), port.en.eq(1)]
        m.d.sync += finished.eq(finished + (writing & step.last))
