"""A simulated core as its driver sees it: words in, words out, and cycles counted."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...errors import SimulationError
from ...hdl.bench import Status
from ...kernels import Array
from ...numbers import integer
from .design import Design
from .simulator import Outcome, Simulator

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

    def __post_init__(self) -> None:
        integer("input", self.input, 0, 250)
        integer("output", self.output, 0, 250)
        integer("seed", self.seed, 0, 2**32 - 1)


def pack(words: Array, width: int, beat_bits: int) -> Array:
    """`[beat, field]` words of `width` bits as `[beat, beat_bits / 32]` 32-bit words."""
    if width in (32, 64) and words.shape[1] * width == beat_bits:
        return np.ascontiguousarray(words, f"<u{width // 8}").view("<u4")
    bits = np.zeros((len(words), beat_bits), np.uint8)
    fields = words.astype(np.uint64)[..., None] >> np.arange(width, dtype=np.uint64) & np.uint64(1)
    bits[:, : words.shape[1] * width] = fields.reshape(len(words), words.shape[1] * width)
    return np.packbits(bits, axis=1, bitorder="little").view("<u4")


def unpack(beats: Array, width: int, fields: int) -> Array:
    """The inverse of `pack`."""
    if width in (32, 64):
        return beats.view(f"<u{width // 8}")
    bits = np.unpackbits(beats.view(np.uint8), axis=1, count=fields * width, bitorder="little")
    weighted = bits.reshape(len(beats), fields, width) << np.arange(width, dtype=np.uint64)
    return np.asarray(weighted.sum(axis=-1, dtype=np.uint64))


class _Pool:
    """Idle simulators, kept because starting one under cocotb takes a second."""

    def __init__(self) -> None:
        self.forget()
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._idle: OrderedDict[tuple[type[Simulator], int], Simulator] = OrderedDict()

    @contextmanager
    def borrow(self, kind: type[Simulator], design: Design) -> Iterator[Simulator]:
        key = kind, id(design)  # An idle simulator keeps its design alive, so the id is unique.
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
    """A borrowed simulator. Its first transaction resets the core."""

    def __init__(self, simulator: Simulator, memory: Memory, stalls: Stalls, patience: int) -> None:
        self.design = simulator.design
        self.memory, self.stalls, self.patience = memory, stalls, patience
        self.cycles = self.bytes_moved = 0
        self._simulator = simulator
        self._needs_reset = True

    def transact(
        self,
        settings: Mapping[str, int],
        words: Array,
        *,
        width: int,
        outputs: int,
        stream: str = "i",
        cutoff: int = 0,
    ) -> Array:
        """Feed `[beat, field]` words to a stream, and collect `outputs` beats from `o`.

        With a `cutoff`, stop after that many cycles, and reset the core before its next work.
        """
        ports, bench = self.design.ports, self.design.bench
        beat_bytes = -(-ports.inputs[stream] // 8), -(-ports.output // 8)
        command = bench.layout.const(
            {
                "settings": {name: settings[name] for name in ports.settings},
                "stream": list(ports.inputs).index(stream),
                "inputs": len(words),
                "outputs": outputs,
                "reset": int(self._needs_reset),
                "input_stalls": self.stalls.input,
                "output_stalls": self.stalls.output,
                "seed": (self.stalls.seed + self.cycles) * 0x9E3779B1 % 2**32,
                "bandwidth": self.memory.bytes_per_cycle or 0,
                "latency": self.memory.latency,
                "patience": self.patience + self.memory.latency + sum(beat_bytes),
                "cutoff": cutoff,
            }
        ).as_bits()
        outcome = self._simulator.transact(
            np.frombuffer(command.to_bytes(len(bench.command) // 8, "little"), "<u4"),
            pack(words, width, len(bench.operand)),
            outputs,
        )
        self._needs_reset = cutoff > 0
        self.cycles += outcome.cycles
        self.bytes_moved += outcome.taken * beat_bytes[0] + outcome.given * beat_bytes[1]
        if outcome.status != Status.DONE:
            raise self._fault(outcome, len(words), outputs)
        return unpack(outcome.results, width, ports.output // width)

    def _fault(self, outcome: Outcome, inputs: int, outputs: int) -> SimulationError:
        cause = {
            Status.HUNG: f"hung: no beat moved for {self.patience:,} cycles",
            Status.UNSTABLE: "changed or withdrew a result before it was accepted",
            Status.SURPLUS: "offered more results than its operands call for",
            Status.UNDEFINED: "gave an undefined value (X or Z)",
        }[Status(outcome.status)]
        return SimulationError(
            f"The core {self.design.name} {cause}. That was on {self._simulator.title} at cycle "
            f"{outcome.cycles:,}, after {outcome.taken:,} of {inputs:,} beats in and "
            f"{outcome.given:,} of {outputs:,} out."
        )


@contextmanager
def attach(
    kind: type[Simulator], design: Design, memory: Memory, stalls: Stalls, patience: int
) -> Iterator[Device]:
    """A device for the block. `patience` is the cycles without a beat that count as a hang."""
    with _POOL.borrow(kind, design) as simulator:
        yield Device(simulator, memory, stalls, patience)
