"""The accelerator's cycles, from when each block of the chain can take its next ciphertext."""

import math
from typing import NamedTuple

from ...backends.report import Usage
from ...backends.rtl.driven import DrivenCircuit
from ...backends.rtl.simulation import Memory
from ...hdl.fhew.common import LANES, Operation
from ...hdl.fhew.decomposition import Decomposition
from ...hdl.fhew.iterative import READ_STAGES
from ...hdl.fhew.keys import KEYS_AHEAD
from ...hdl.fhew.substitution import Substitution
from ...kernels.gadget import Gadget
from ..host.port import MemoryPort, beat_bytes

#: From a FIFO's input to its output, and from a STEP to its order in the sequencer.
_FIFO, _ORDER = 2, 5
#: The register on the input, and that which tells the sequencer that the chain is idle.
_INPUT, _IDLE = 1, 1


class Work(NamedTuple):
    """A kernel call: each ciphertext of `batch` makes so many `passes` through the chain."""

    operation: Operation
    gadget: Gadget
    degree: int
    batch: tuple[int, ...]
    passes: int = 1
    #: The RGSW ciphertexts that are first written to external memory.
    stored: int = 0
    initialises: bool = False
    #: The operand's prime and the result's, if the ring has several.
    primes: tuple[int, int] | None = None

    @property
    def ciphertexts(self) -> int:
        return math.prod(self.batch)

    def on_each(self, chains: int) -> "Work":
        """One chain's share. They work in step."""
        return self._replace(batch=(-(-self.ciphertexts // chains),))

    @property
    def key_rows(self) -> int:
        return self.gadget.digits * (1 if self.operation == Operation.SUBSTITUTE else 2)

    @property
    def busy(self) -> int:
        """The cycles in which the MAC multiplies by a key."""
        return self.ciphertexts * self.passes * self.key_rows * self.degree // LANES


class Timing:
    """The cycles of one kernel call, transaction by transaction as the driver makes them."""

    def __init__(self, circuit: DrivenCircuit, work: Work, memory: Memory) -> None:
        self.memory, self.engine = MemoryPort(memory), circuit.component.engine
        self._chains = circuit.component.chains
        self.work = work.on_each(self._chains)
        ports = circuit.ports
        self._bytes = [beat_bytes(bits) for bits in (ports.inputs["i"], ports.output, ports.memory)]
        self.beats, self.levels = work.degree // LANES, work.degree.bit_length() - 1
        self._butterfly = self.engine.sizes.butterfly.latency

    def _moved(self, *beats: int) -> int:
        """The bytes of so many beats in, out, and of external memory."""
        return sum(count * size for count, size in zip(beats, self._bytes, strict=True))

    def _cycles(self, unlimited: float, *beats: int) -> float:
        """At least as long as the memory takes to move those beats."""
        return max(unlimited, self.memory.cycles(self._moved(*beats)))

    def _iterative(self) -> tuple[int, int]:
        """An iterative module's cycles for a pair of polynomials, and until its first result."""
        depth = READ_STAGES + self._butterfly
        stage = max(2 * self.beats, self.beats + depth)
        return self.levels * stage, (self.levels - 1) * stage + depth

    def _polynomials(self, operation: Operation) -> int:
        """That one pass sends through the NTT."""
        if operation == Operation.INITIALISE:
            return 2
        count = self.work.key_rows + (operation == Operation.SUBSTITUTE)
        return count + count % 2 if self.engine.symmetric else count

    def _tail(self) -> int:
        """From a read of the substitution block to the MAC's output."""
        # Each stage but the last two holds a run of beats back: N/4, N/8 and so on to 2.
        transform = self.levels * (self._butterfly + 1) + (2 * self.beats - 2) + (self.levels - 2)
        if self.engine.symmetric:
            transform = self._iterative()[1]
        mac = self.engine.sizes.multiplier.latency + 2 + _FIFO
        return int(Substitution.latency + Decomposition.latency + transform + mac)

    def _chain(self, operation: Operation, count: int, passes: int, arrival: float) -> float:
        """Until the last result has left the MAC. Inputs come every `arrival` cycles."""
        beats, inverses, initialises = (
            self.beats,
            self.engine.inverses,
            operation == Operation.INITIALISE,
        )
        period, delay = (0, 0) if initialises else self._iterative()
        polynomials, tail = self._polynomials(operation), self._tail()
        # Slow memory sets the pace, but for the key beats that were fetched ahead.
        keys = 0 if initialises else self.work.key_rows * beats
        streamed = 2 * beats * (operation < Operation.INITIALISE)
        fetching = self._cycles(0, streamed, streamed, keys)
        reading = self._cycles(polynomials * beats, 0, 0, keys - KEYS_AHEAD)

        # When each pass starts to enter the chain, starts to leave its INTT module, and is read.
        enters: list[float] = []
        leaves: list[float] = []
        read: list[float] = []
        pairs: list[float] = []  # When each pair enters a module of the symmetric NTT.

        def ago(times: list[float], back: int) -> float:
            return times[-back] if len(times) >= back else -math.inf

        for number in range(count * passes):
            ready = number * arrival if number < count else read[-count] - beats + tail + _FIFO
            freed = ago(leaves, inverses) + period - delay
            enters.append(max(ready, ago(enters, 1) + 2 * beats, freed))
            leaves.append(max(enters[-1] + delay, ago(leaves, 1) + 2 * beats, ago(read, 2)))
            start = max(leaves[-1] + 2 * beats, ago(read, 1))
            end = max(start + reading, ago(read, 1) + fetching)
            for _ in range(polynomials // 2 * self.engine.symmetric):
                free = ago(pairs, self.engine.sizes.levels) + self._iterative()[0]
                pairs.append(max(start, ago(pairs, 1) + 2 * beats, free))
            read.append(max(end, ago(pairs, 1) + 2 * beats))
        return read[-1] + tail + beats

    def _transactions(self) -> list[tuple[float, int, tuple[int, int, int]]]:
        """Each one's cycles at full bandwidth, its repeats, and its beats in, out and of memory."""
        work, size, latency = self.work, 2 * self.beats, self.memory.latency
        tables = len(set(work.primes or [0]))
        found = [(float(work.degree + 3 + _IDLE), tables, (work.degree + 1, 1, 0))]
        if written := work.stored * work.key_rows * self.beats:
            found.append(
                (
                    2 * written + 7 + _IDLE + latency,
                    1,
                    (2 * written + 3, 1, written // self._chains),
                )
            )
        keys = work.passes * work.key_rows * self.beats
        if work.operation < Operation.INITIALISE:
            cycles = self._chain(work.operation, work.ciphertexts, 1, size + 2) + _ORDER + _FIFO
            beats = work.ciphertexts * (size + 2), work.ciphertexts * size, work.ciphertexts * keys
            return [*found, (cycles, 1, beats)]
        full, rest = divmod(work.ciphertexts, self.engine.accumulators)
        for count, repeats in ((self.engine.accumulators, full), (rest, int(rest > 0))):
            if not repeats:
                continue
            loaded, start = count * size, count + _ORDER + _FIFO + _IDLE
            if work.initialises:
                cycles = start + self._chain(Operation.INITIALISE, count, 1, 0)
                loaded, found = 0, [*found, (cycles, repeats, (count + 1, 1, 0))]
            cycles = self._cycles(loaded, loaded, 0, 0) + start + _FIFO
            cycles += self._chain(work.operation, count, work.passes, 0)
            cycles += self._cycles(count * size, 0, count * size, 0)
            found.append((cycles, repeats, (loaded + 2, count * size, count * keys)))
        return found

    def usage(self) -> Usage:
        """Its bytes leave out the mask words, which are few."""
        cycles, moved = 0.0, 0
        for unlimited, repeats, beats in self._transactions():
            cycles += repeats * (self._cycles(unlimited, *beats) + self.memory.latency + _INPUT)
            moved += repeats * self._moved(*beats)
        return Usage(round(cycles), self.work.busy, moved)
