"""A simulated core as its driver sees it: words in, words out, and cycles counted."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ... import bits
from ...errors import InputError, SimulationError
from ...hdl.bench import Status
from ...kernels import Array
from ...numbers import integer
from .cocotb import Icarus, Verilator
from .cxxrtl import Cxxrtl
from .design import Design
from .roles import Job, Transaction
from .simulator import Outcome, Simulator
from .unit import Unit

SIMULATORS: Mapping[str, type[Simulator]] = {
    "rtl": Cxxrtl,
    "rtl:icarus": Icarus,
    "rtl:verilator": Verilator,
}
_IDLE_SIMULATORS = 12


@dataclass(frozen=True, kw_only=True)
class Memory:
    """The memory that feeds a core. Reads and writes share `bytes_per_cycle` (None: no limit).

    A transaction's first beat arrives `latency` cycles after its start.
    """

    bytes_per_cycle: int | None = None
    latency: int = 0

    def __post_init__(self) -> None:
        if self.bytes_per_cycle is not None:
            integer("bytes_per_cycle", self.bytes_per_cycle, 1, 1 << 24)
        integer("latency", self.latency, 0, 1 << 24)


@dataclass(frozen=True, kw_only=True)
class Stalls:
    """Random back-pressure: the share of cycles, in 256ths, that each side of a core idles."""

    input: int = 0
    output: int = 0
    seed: int = 0
    #: Whether results are accepted only once they are seen to be valid.
    coy: bool = False

    def __post_init__(self) -> None:
        integer("input", self.input, 0, 250)
        integer("output", self.output, 0, 250)
        integer("seed", self.seed, 0, 2**32 - 1)


def pack(words: Array, width: int, beat_bits: int) -> Array:
    """`[beat, field]` words of `width` bits as `[beat, beat_bits / 32]` 32-bit words."""
    if width in (32, 64) and words.shape[1] * width == beat_bits:
        return np.ascontiguousarray(words, f"<u{width // 8}").view("<u4")
    return bits.pack_rows(words, width, -(-beat_bits // 64)).view("<u4")[:, : beat_bits // 32]


def unpack(beats: Array, width: int, fields: int) -> Array:
    """The inverse of `pack`."""
    if width in (32, 64):
        return beats.view(f"<u{width // 8}")
    return bits.unpack_rows(
        np.pad(beats, ((0, 0), (0, beats.shape[1] % 2))).view("<u8"), width, fields
    )


def simulator_named(backend: str) -> type[Simulator]:
    """The simulator of an RTL backend, if its tools are installed."""
    if backend not in SIMULATORS:
        raise InputError(
            f"This needs an RTL backend, not {backend!r}. Choose from {', '.join(SIMULATORS)}."
        )
    SIMULATORS[backend].require()
    return SIMULATORS[backend]


class _Pool:
    """Idle simulators, kept because starting one under cocotb takes a second."""

    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._idle: OrderedDict[tuple[type[Simulator], Design], Simulator] = OrderedDict()

    @contextmanager
    def borrow(self, kind: type[Simulator], design: Design) -> Iterator[Simulator]:
        key = kind, design
        with self._lock:
            simulator = self._idle.pop(key, None)
        simulator = simulator or kind(design)
        try:
            yield simulator
        except BaseException:
            simulator.close()  # It may be in the middle of a transaction.
            raise
        with self._lock:
            self._idle[key] = simulator
            if len(self._idle) > _IDLE_SIMULATORS:
                self._idle.popitem(last=False)[1].close()


_POOL = _Pool()


class Device:
    """A unit on a borrowed simulator. Its first transaction resets the core."""

    def __init__(self, simulator: Simulator, unit: Unit, memory: Memory, stalls: Stalls) -> None:
        self.unit, self.memory, self.stalls = unit, memory, stalls
        self.cycles = self.last_cycles = self.bytes_moved = 0
        self._simulator = simulator
        self._needs_reset = True

    def run(self, job: Job) -> Array:
        """The core's results, in the kernel's order."""
        unit, settings = self.unit, self.unit.role.settings(self.unit, job)
        beats = [self._transact(settings, step) for step in unit.role.transactions(unit, job)]
        joined = np.concatenate(beats) if beats else np.empty((0, unit.lanes), job.dtype)
        return unit.role.results(unit, job, joined)

    def abandon(self, job: Job, cycles: int) -> None:
        """Start a job, walk away from it after so many cycles, and reset the core."""
        unit, end = self.unit, self.cycles + cycles
        for step in unit.role.transactions(unit, job):
            if self.cycles < end:
                self._transact(unit.role.settings(unit, job), step, cutoff=end - self.cycles)
        self._needs_reset = True

    def _transact(self, settings: Mapping[str, int], step: Transaction, cutoff: int = 0) -> Array:
        unit, ports, bench = self.unit, self.unit.ports, self.unit.design.bench
        if unset := [name for name in ports.settings if name not in settings]:
            raise InputError(
                f"{unit.name} has the input {unset[0]}, and its `settings` give it no value."
            )
        beat_bytes = -(-ports.inputs[step.stream] // 8), -(-ports.output // 8)
        command = bench.layout.const(
            {
                "settings": {name: settings[name] for name in ports.settings},
                "stream": list(ports.inputs).index(step.stream),
                "inputs": len(step.words),
                "outputs": step.outputs,
                "reset": int(self._needs_reset),
                "input_stalls": self.stalls.input,
                "output_stalls": self.stalls.output,
                "seed": (self.stalls.seed + self.cycles) * 0x9E3779B1 % 2**32,
                "bandwidth": self.memory.bytes_per_cycle or 0,
                "latency": self.memory.latency,
                "patience": min(unit.patience + self.memory.latency + sum(beat_bytes), 2**31),
                "cutoff": cutoff,
                "coy": int(self.stalls.coy),
                "eager": int(not unit.can_stall),
            }
        ).as_bits()
        outcome = self._simulator.transact(
            np.frombuffer(command.to_bytes(len(bench.command) // 8, "little"), "<u4"),
            pack(step.words, unit.width, len(bench.operand)),
            step.outputs,
        )
        self._needs_reset = False
        self.cycles, self.last_cycles = self.cycles + outcome.cycles, outcome.cycles
        self.bytes_moved += outcome.taken * beat_bytes[0] + outcome.given * beat_bytes[1]
        if outcome.status != Status.DONE:
            raise self._fault(outcome, step)
        return unpack(outcome.results, unit.width, unit.lanes)

    def _fault(self, outcome: Outcome, step: Transaction) -> SimulationError:
        cause = {
            Status.HUNG: f"hung: no beat moved for {self.unit.patience:,} cycles",
            Status.UNSTABLE: "changed or withdrew a result before it was accepted",
            Status.SURPLUS: "offered more results than its operands call for",
            Status.UNDEFINED: "gave an undefined value (X or Z)",
        }[Status(outcome.status)]
        return SimulationError(
            f"The core {self.unit.name} {cause}. That was on {self._simulator.title} at cycle "
            f"{outcome.cycles:,}, after {outcome.taken:,} of {len(step.words):,} beats on "
            f"{step.stream} and {outcome.given:,} of {step.outputs:,} on o."
        )


@contextmanager
def attach(
    kind: type[Simulator], unit: Unit, memory: Memory, stalls: Stalls, waves: Path | None = None
) -> Iterator[Device]:
    """A device for the block. With `waves`, it is a new simulator that writes that VCD file."""
    with (
        closing(kind(unit.design, waves)) if waves else _POOL.borrow(kind, unit.design) as simulator
    ):
        yield Device(simulator, unit, memory, stalls)
