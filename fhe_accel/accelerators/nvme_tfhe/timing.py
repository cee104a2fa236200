"""The engine's cycles, from when each unit can start its next order."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...backends.report import Usage
from ...backends.rtl.simulation import Memory
from ...hdl.nvme_tfhe.accumulator import WORD_LATENCY
from ...hdl.nvme_tfhe.common import Sizes
from ...hdl.nvme_tfhe.orders import ORDER, Opcode, Sink, Source, Transform
from ...hdl.nvme_tfhe.products import PRODUCTS_LATENCY
from ...hdl.nvme_tfhe.ring import HAZARD, RESULTS, SHORTCUT
from ...hdl.nvme_tfhe.sequencer import SWITCH_LATENCY
from ...hdl.nvme_tfhe.vector import VECTOR_LATENCY
from ...kernels.torus import Instruction, Operation
from ..host.port import MemoryPort, beat_bytes

_WORD, _SWITCH = WORD_LATENCY + 1, SWITCH_LATENCY + 1
_FIFO = 2


class Order(NamedTuple):
    """The fields of `hdl.nvme_tfhe.orders.ORDER`."""

    opcode: Opcode
    address: int = 0
    beats: int = 0
    value: int = 0
    source: Source = Source.WORK
    transform: Transform = Transform.COPY
    sink: Sink = Sink.WORK
    half: int = 0
    keep: bool = False
    early: bool = False
    top: bool = False
    shift: int = 0


class Timeline:
    """Follows the sequencer through its orders. Each time is the first cycle at which it holds."""

    def __init__(self, sizes: Sizes, settings: Mapping[str, int], memory: Memory) -> None:
        self._sizes, self._settings, self._latency = sizes, settings, memory.latency
        self._steps = (1 << settings["log_degree"]) // (2 * sizes.butterflies)
        self.port = MemoryPort(memory)
        #: The sequencer has its next order, and so on: a unit is idle.
        self.now: float = memory.latency
        self._ring = self._products = self._filling = self._others = 0.0
        #: The cycles in which the butterflies or the vector lanes work.
        self.busy = 0

    @property
    def _quiet(self) -> float:
        return max(self.now, self._ring, self._products, self._others)

    def _move(self, first: float, beats: int, interval: int = 1) -> float:
        return self.port.move(first, beats=beats, size=self._sizes.width // 8, interval=interval)

    def _read(self, start: float, beats: int, wanted: float = 0) -> float:
        return self._move(max(start + 2 + max(1, self._latency), wanted), beats)

    def _write(self, first: float, beats: int, interval: int = 1) -> None:
        """The beats pass one register on their way to the port."""
        self._others = self._move(first + 1, beats, interval) + max(1, self._latency) + 1

    def _stream(self, order: Order, start: float) -> None:
        steps, stages = self._steps, self._settings["log_degree"]
        last_pass = start + 1
        if order.transform != Transform.COPY:
            last_pass += (stages - 1) * (steps + max(0, HAZARD - steps // 2))
            self.busy += stages * steps
        if order.sink == Sink.SPECTRA:
            last_pass = max(last_pass, self._products)
        end = last_pass + steps - 1
        if order.source in (Source.RESIDUES, Source.TORUS):
            end = self._read(start, steps) - SHORTCUT
        if order.sink in (Sink.RESIDUES, Sink.TORUS):
            self._write(last_pass + RESULTS + (order.sink == Sink.TORUS) + _FIFO, steps)
        self._filling, self._ring = last_pass + RESULTS + 1, end + RESULTS + 2

    def _key_switch(self, order: Order, start: float) -> None:
        """A mask word is ready for its key rows no sooner than the unit can read it."""
        rows = self._settings["switching_digits"] * self._settings["sample_beats"]
        first = start + 2 * _WORD + 1
        last = self._read(start, order.beats, first)
        # The second word is read while the first waits for its rows.
        second = max(first + _WORD, start + 2 + self._latency + rows)
        last = max(last, second + (order.beats // rows - 2) * _WORD + rows - 1)
        self._others = last + VECTOR_LATENCY + 1

    def give(self, order: Order) -> None:
        """An order that one unit runs."""
        free = self._quiet
        if order.early and order.opcode == Opcode.MULTIPLY:
            free = max(self._others, self._products, self._filling)
        elif order.early:
            free = max(self._others, self._ring)
        start = max(self.now + 1, free) + 1  # The order is registered, and so is its start.
        self.now = start + 1
        match order.opcode:
            case Opcode.TWIDDLES:
                self._others = self._read(start, order.beats) + 1
            case Opcode.STREAM:
                self._stream(order, start)
            case Opcode.MULTIPLY:
                self._products = self._read(start, order.beats) + PRODUCTS_LATENCY
            case Opcode.COMBINE:
                self._others = self._read(start, order.beats) + VECTOR_LATENCY + 1
            case Opcode.KEY_SWITCH:
                self._key_switch(order, start)
            case Opcode.STORE:
                self._write(start + 2, order.beats)
            case Opcode.VECTOR_ROT | Opcode.SAMPLE_EXT:
                beat = _WORD * self._sizes.lanes
                self._write(start + beat, order.beats, beat)
        self.busy += order.beats * (order.opcode in (Opcode.COMBINE, Opcode.KEY_SWITCH))

    def cmux(self) -> None:
        overlapped = bool(self._settings["overlapped"])
        self.now += 1
        for _ in range(self._settings["gadget_digits"]):
            if not overlapped:
                self.give(Order(Opcode.STREAM))
            forward = Order(Opcode.STREAM, transform=Transform.NTT, sink=Sink.SPECTRA)
            self.give(forward._replace(early=overlapped))
            self.give(Order(Opcode.MULTIPLY, beats=4 * self._steps, early=overlapped))
        self.give(Order(Opcode.STREAM, transform=Transform.INTT))
        if not overlapped:
            self.give(Order(Opcode.STREAM))

    def _repeat(self, step: Callable[[], None], count: int) -> None:
        """After the first, each such step takes as long as the one before."""
        for _ in range(min(count, 2)):
            before = self.now, self.busy, self.port.bytes_moved
            step()
        if count > 2:
            delay = (count - 2) * (self.now - before[0])
            for name in ("now", "_ring", "_products", "_filling", "_others"):
                setattr(self, name, getattr(self, name) + delay)
            self.busy += (count - 2) * (self.busy - before[1])
            self.port.wait(delay, (count - 2) * (self.port.bytes_moved - before[2]))

    def _bootstrap(self) -> None:
        settings = self._settings
        self.give(Order(Opcode.STREAM, source=Source.TORUS))
        self.now += _SWITCH * (1 + settings["centred"] * settings["dimension"])
        self.give(Order(Opcode.STREAM))
        self.give(Order(Opcode.STREAM))

        def step() -> None:
            self.now += 1 + _SWITCH
            self.cmux()

        self._repeat(step, settings["dimension"])
        self.now += 1
        self.give(Order(Opcode.KEY_SWITCH, beats=settings["switching_beats"]))

    def _access(self, opcode: Opcode) -> None:
        if self._settings["mapped"]:
            self.now += 1
            self.now = self._read(self._quiet + 1, 1) + 1  # The slot's entry in the page table.
        self.now += 2  # The slot's address.
        self.give(Order(opcode, beats=self._settings["sample_beats"]))

    def program(self, program: Sequence[Instruction]) -> None:
        for operation, *_ in program:
            self.now = self._read(self._quiet + 1, 1) + 2
            self._access(Opcode.COMBINE)
            if operation in (Operation.HOMADD, Operation.HOMSUB):
                self._access(Opcode.COMBINE)
            elif operation == Operation.BOOTSTRAP:
                self._bootstrap()
            self._access(Opcode.STORE)
            if operation == Operation.RETURN:
                break
        self.now += 1


def usage(
    sizes: Sizes,
    settings: Mapping[str, int],
    memory: Memory,
    orders: Sequence[Order],
    program: Sequence[Instruction],
) -> Usage:
    """Of the orders up to FINISH. `program` is the one that RUN runs."""
    timeline = Timeline(sizes, settings, memory)
    for order in orders:
        timeline.now += 1
        if order.opcode == Opcode.RUN:
            timeline.program(program)
        elif order.opcode in (Opcode.CMUX, Opcode.EXTERNAL_PRODUCT):
            timeline.cmux()
        else:
            timeline.give(order)
    moved = timeline.port.bytes_moved + len(orders) * beat_bytes(ORDER.size) + 1
    return Usage(round(timeline.now) + 1, timeline.busy, moved)
