"""The central processor: it fetches instructions, and turns them into the units' orders."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import stream

from ..pipeline import register, select, wire
from .accumulator import WORD_LATENCY
from .common import Context, words_of
from .orders import INSTRUCTION, ORDER, Opcode, Operation, Sink, Source, Transform
from .states import States
from .vector import VectorUnit

#: From a word's index until its modulus switch can be taken.
SWITCH_LATENCY = WORD_LATENCY + 2


class Sequencer:
    """Passes the host's orders on, and expands EXTERNAL_PRODUCT, CMUX and RUN.

    `orders` has the result. While `fetches` is set, it asks for the beat at `fetch_address`:
    an instruction's, or an entry's of the page table.
    """

    def __init__(
        self, m: Module, context: Context, host: Any, orders: stream.Interface, vector: VectorUnit
    ) -> None:
        self._m, self._context, self._orders, self._vector = m, context, orders, vector
        #: Whether every unit is idle, and every write is in memory.
        self.quiet = Signal(name="quiet")
        self.fetches, self.ready = Signal(name="fetches"), Signal(name="wants_instruction")
        self._command = command = Signal(ORDER, name="command")
        self._instruction = Signal(INSTRUCTION, name="instruction")
        self._counter, self._top = Signal(32, name="counter"), Signal(32, name="top")
        self._key, self._amount = Signal(32, name="key"), Signal(32, name="amount")
        settings, self._slot = context.settings, Signal(32, name="slot")
        self._walks, lane_bits = Signal(name="walks"), context.sizes.lane_bits
        entry = settings.page_table + self._slot[lane_bits + 2 :]
        wanted = Mux(self._walks, entry, command.address + self._counter[lane_bits + 1 :])
        self.fetch_address = register(m, "fetch_address", wanted[:32])
        offset = register(m, "slot_offset", (self._slot * settings.sample_beats)[:32])
        self._slot_address = wire(m, "slot_address", settings.slots + offset)
        self._is_over = Signal(name="is_over")
        m.d.sync += [self.fetches.eq(0), self._is_over.eq(self._counter == command.beats)]
        # The modulus switch drops so many bits of a word, after adding half of their range.
        self._dropped = register(m, "dropped", (31 - settings.log_degree)[:5])
        self._half = register(m, "half", (Const(1) << self._dropped)[1:])
        self._raised = register(m, "raised", (vector.word + self._half)[:32])

        self._states, self._offers = States(m), [Signal(ORDER, name="passed")]
        with self._states.state("IDLE"):
            m.d.comb += host.ready.eq(1)
            m.d.sync += [command.eq(host.payload), self._counter.eq(0)]
            m.d.sync += [self._top.eq(host.payload.value), self._key.eq(host.payload.address)]
            m.d.sync += [
                self._amount.eq(host.payload.value),
                self._is_over.eq(host.payload.beats == 0),
            ]
            with m.If(host.valid):
                with m.Switch(host.payload.opcode):
                    with m.Case(Opcode.RUN):
                        self._states.go("FETCH")
                    with m.Case(Opcode.CMUX, Opcode.EXTERNAL_PRODUCT):
                        self._states.go("CMUX")
                    with m.Default():
                        self._states.go("PASS_ON")
        with self._states.state("PASS_ON"):
            m.d.comb += [self._offers[0].eq(command), orders.valid.eq(1)]
            with m.If(orders.ready):
                self._states.go("IDLE")
        self._program()
        self._bootstrap()
        self._cmux()
        self._states.finish()
        offers = [offer.as_value() for offer in self._offers]
        m.d.comb += orders.payload.eq(functools.reduce(operator.or_, offers))

    @contextmanager
    def _order(self, state: str, opcode: Opcode, **fields: Any) -> Iterator[None]:
        """A state that gives one order. The block is what happens when a unit takes it."""
        m, orders, offer = self._m, self._orders, Signal(ORDER, name="offer")
        self._offers.append(offer)
        with self._states.state(state):
            m.d.comb += [offer[name].eq(value) for name, value in fields.items()]
            m.d.comb += [offer.opcode.eq(opcode), orders.valid.eq(1)]
            with m.If(orders.ready):
                yield

    def _program(self) -> None:
        m, settings, source = self._m, self._context.settings, self._context.read_data
        operation, first, second = (self._instruction[name] for name, _ in INSTRUCTION)
        loaded, stored = Signal(32, name="loaded"), Signal(32, name="stored")
        slot, address = self._slot, self._slot_address

        with self._states.state("FETCH"):
            with m.If(self._is_over):
                self._states.go("IDLE")
            with m.Elif(self.quiet):
                m.d.sync += self.fetches.eq(1)
                self._states.go("RECEIVE")
        with self._states.state("RECEIVE"):
            m.d.comb += self.ready.eq(1)
            place = self._counter[: self._context.sizes.lane_bits + 1]
            m.d.sync += self._instruction.eq(
                select(m, "fetched", place, words_of(source.payload, 64))
            )
            with m.If(source.valid):
                m.d.sync += self._counter.eq(self._counter + 1)
                self._states.go("DECODE")
        with self._states.state("DECODE"):
            m.d.sync += [loaded.eq(first), stored.eq(first)]
            with m.Switch(operation):
                with m.Case(Operation.RETURN):
                    m.d.sync += [stored.eq(0), self._counter.eq(self._command.beats)]
                with m.Case(Operation.MOVE):
                    m.d.sync += loaded.eq(second)
                with m.Case(Operation.PUSH):
                    m.d.sync += [stored.eq(self._top + 1), self._top.eq(self._top + 1)]
                with m.Case(Operation.POP):
                    m.d.sync += [loaded.eq(self._top), self._top.eq(self._top - 1)]
                with m.Case(Operation.BOOTSTRAP):
                    m.d.sync += [loaded.eq(second), stored.eq(second)]
            self._states.go("BEFORE_LOAD")

        # The three accesses share one walk of the page table, and one multiplier.
        place = slot[: self._context.sizes.lane_bits + 2]
        frame = register(m, "frame", select(m, "frame", place, words_of(source.payload, 32)))
        for name, number in {"LOAD": loaded, "ADD": second, "STORE": stored}.items():
            with self._states.state(f"BEFORE_{name}"):
                m.d.sync += slot.eq(number)
                self._states.go(f"LOCATE_{name}")
                with m.If(settings.mapped):
                    self._states.go(f"WALK_{name}")
            with self._states.state(f"WALK_{name}"):
                m.d.comb += self._walks.eq(1)
                m.d.sync += self.fetches.eq(self.quiet)
                with m.If(self.quiet):
                    self._states.go(f"TRANSLATE_{name}")
            with self._states.state(f"TRANSLATE_{name}"):
                m.d.comb += self.ready.eq(1)
                with m.If(source.valid):
                    self._states.go(f"TRANSLATED_{name}")
            with self._states.state(f"TRANSLATED_{name}"):
                m.d.sync += slot.eq(frame)
                self._states.go(f"LOCATE_{name}")
            with self._states.state(f"LOCATE_{name}"):
                self._states.go(name)

        span = {"address": address, "beats": settings.sample_beats}
        factor = Mux(operation == Operation.HOMINTMULT, second, 1)
        with self._order("LOAD", Opcode.COMBINE, value=factor, **span):
            self._states.go("BEFORE_STORE")
            with m.If(operation.matches(Operation.HOMADD, Operation.HOMSUB)):
                self._states.go("BEFORE_ADD")
            with m.If(operation == Operation.BOOTSTRAP):
                self._states.go("TEST_VECTOR")
        sign = Mux(operation == Operation.HOMSUB, -1, 1)
        with self._order("ADD", Opcode.COMBINE, value=sign, keep=1, **span):
            self._states.go("BEFORE_STORE")
        with self._order("STORE", Opcode.STORE, **span):
            self._states.go("FETCH")

    def _bootstrap(self) -> None:
        """The modulus switch, the blind rotation and the key switch, on the loaded sample."""
        m, context, settings = self._m, self._context, self._context.settings
        index, dropped, half, raised = self._vector.index, self._dropped, self._half, self._raised
        age, loss = Signal(range(SWITCH_LATENCY + 1), name="age"), Signal(33, name="loss")
        log_steps = register(
            m, "log_steps", (settings.log_degree - context.sizes.lane_bits - 1)[:5]
        )
        is_body, is_last = (register(m, "is_word", index == n) for n in (0, settings.dimension))
        below = register(m, "below", half.shift_left(1) - 1)
        lost = register(m, "lost", ((raised & below) - half)[:33])
        centred = register(m, "centred", (raised + Mux(is_body, loss[1:], 0))[:32])
        switched = wire(m, "switched", centred >> dropped)

        @contextmanager
        def reading(state: str) -> Iterator[None]:
            with self._states.state(state):
                m.d.sync += age.eq(Mux(age == SWITCH_LATENCY, 0, age + 1))
                with m.If(age == SWITCH_LATENCY):
                    yield

        offset = register(m, "vector_offset", (self._instruction.first << log_steps)[:32])
        vector = {"address": register(m, "vector_address", (settings.test_vectors + offset)[:32])}
        loading = {"source": Source.TORUS, "sink": Sink.ACCUMULATOR, "beats": context.steps}
        with self._order("TEST_VECTOR", Opcode.STREAM, **vector, **loading):
            m.d.sync += [index.eq(Mux(settings.centred, settings.dimension, 0)), loss.eq(0)]
            m.d.sync += self._key.eq(settings.keys)
            self._states.go("CENTRE")
        with reading("CENTRE"):
            with m.If(is_body):
                m.d.sync += self._amount.eq(switched)
                self._states.go("ROTATE")
            with m.Else():
                m.d.sync += loss.eq(loss + lost)
                m.d.sync += index.eq(index - 1)
        with self._order("ROTATE", Opcode.STREAM, source=Source.ROTATED, value=self._amount):
            self._states.go("ROTATED")
        with self._order("ROTATED", Opcode.STREAM, sink=Sink.ACCUMULATOR):
            self._states.go("NEXT_WORD")
        with self._states.state("NEXT_WORD"):
            m.d.sync += index.eq(index + 1)
            self._states.go("ROUND")
            with m.If(is_last):
                self._states.go("KEY_SWITCH")
        with reading("ROUND"):
            m.d.sync += self._amount.eq(switched)
            self._states.go("CMUX")
        key = {"address": settings.switching_key, "beats": settings.switching_beats}
        with self._order("KEY_SWITCH", Opcode.KEY_SWITCH, **key):
            self._states.go("BEFORE_STORE")

    def _cmux(self) -> None:
        """The paper's module operations one after another, or with `overlapped` all at once."""
        m, settings, opcode = self._m, self._context.settings, self._command.opcode
        shift, number = Signal(5, name="shift"), Signal(6, name="digit_number")
        overlapped, top = settings.overlapped, Signal(name="top")
        is_product, beats = opcode == Opcode.EXTERNAL_PRODUCT, self._context.steps.shift_left(2)
        before_top = register(m, "before_top", (settings.gadget_digits - 1)[:6])
        sink = Mux(is_product, Sink.ACCUMULATOR, Sink.ADDED)
        with self._states.state("CMUX"):
            m.d.sync += [shift.eq(settings.gadget_skipped), number.eq(1)]
            m.d.sync += top.eq(settings.gadget_digits == 1)
            self._states.go("DECOMPOSE")

        digits = {"source": Mux(is_product, Source.DIGITS, Source.CHANGE), "value": self._amount}
        digits |= {"shift": shift, "top": top, "early": overlapped}
        digits["transform"] = Mux(overlapped, Transform.NTT, Transform.COPY)
        digits["sink"] = Mux(overlapped, Sink.SPECTRA, Sink.WORK)
        with self._order("DECOMPOSE", Opcode.STREAM, **digits):
            self._states.go("NTT")
            with m.If(overlapped):
                self._states.go("MULTIPLY")
        with self._order("NTT", Opcode.STREAM, transform=Transform.NTT, sink=Sink.SPECTRA):
            self._states.go("MULTIPLY")
        key = {"address": self._key, "beats": beats, "keep": number != 1, "early": overlapped}
        with self._order("MULTIPLY", Opcode.MULTIPLY, **key):
            m.d.sync += [shift.eq(shift + settings.gadget_bits), number.eq(number + 1)]
            m.d.sync += [self._key.eq(self._key + beats), top.eq(number == before_top)]
            self._states.go("DECOMPOSE")
            with m.If(top):
                self._states.go("INTT")

        def leave() -> None:
            self._states.go("IDLE")
            with m.If(opcode == Opcode.RUN):
                self._states.go("NEXT_WORD")

        sums = {"source": Source.SUMS, "sink": Mux(overlapped, sink, Sink.WORK)}
        with self._order("INTT", Opcode.STREAM, transform=Transform.INTT, **sums):
            self._states.go("ACCUMULATE")
            with m.If(overlapped):
                leave()
        with self._order("ACCUMULATE", Opcode.STREAM, sink=sink):
            leave()
