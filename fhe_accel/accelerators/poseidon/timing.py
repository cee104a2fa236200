"""The cycles of an operator program. Every constant is a count of registers in `hdl/poseidon`."""

from collections import Counter, deque
from dataclasses import dataclass

from ...backends.rtl.simulation import Memory
from ...hdl.poseidon import Poseidon
from ...hdl.poseidon.isa import COMMAND, Op
from ...hdl.poseidon.top import READ_STAGES, WRITE_STAGES
from ..host.port import MemoryPort, beat_bytes
from .graph import TRANSFORMS
from .program import Program

#: From an instruction's finish to the start of one that follows it, or waits for it.
_NEXT_ON_SAME_ENGINE, _NEXT_ON_OTHER_ENGINE = 2, 1
#: From asking for a span to its first beat, beside the memory's own latency.
_READ_START, _WRITE_START = 3, 2
_READ_END, _WRITE_END = 1, 2
_COMMAND, _PAGE_START, _PAGE_END = 2, 4, 2

OPERATORS = {
    Op.ADD: "MA",
    Op.SUBTRACT: "MA",
    Op.MULTIPLY: "MM",
    Op.NTT: "NTT",
    Op.INTT: "NTT",
    Op.COLLECT: "NTT",
    Op.AUTOMORPHISM: "Automorphism",
    Op.PERMUTE: "Automorphism",
}


@dataclass(frozen=True)
class Timing:
    """`operators` has the cycles for which each held the data path. The rest wait for memory."""

    cycles: int
    bytes_moved: int
    operators: Counter[str]


@dataclass(frozen=True)
class OutsideNtt:
    """Another core in the fused NTT's place: its cycles a limb, and its table in words."""

    cycles: int
    table_words: int


class _Ntt:
    """When the NTT's two buffers are filled, transformed and emptied."""

    def __init__(self, core: Poseidon, degree: int, outside: OutsideNtt | None) -> None:
        self._rows = rows = degree // core.lanes
        whole = max(outside.cycles, rows) if outside else rows + core.ntt.timing(degree=degree)[0]
        #: From a limb's last row in to its first row out.
        self._work, self._routing = whole - 2 * rows + 1, core.routing_stages
        self.idle, self._emptied, self._ready = 0, 0, deque[int]()

    def begin(self, start: int) -> int:
        """The cycle of the last row's entry. The settings change only once the NTT is idle."""
        entry = max(start + self._rows, start + 2, self.idle + 1) + READ_STAGES + self._routing
        self._ready.append(entry + self._work)
        self.idle = entry + self._work - 1
        return entry

    def collect(self, start: int) -> int:
        """The cycle of the last row's write."""
        first = max(start + 1, self._ready.popleft(), self._emptied + 2)
        self._emptied = first + self._rows - 1
        return self._emptied + self._routing + WRITE_STAGES


def _durations(core: Poseidon, degree: int) -> dict[Op, int]:
    rows = degree // core.lanes
    inside = {
        "MA": rows + core.sum_stages,
        "MM": rows + core.product_stages + core.sum_stages,
        "Automorphism": core.automorphism_cycles(degree),
    }
    return {
        op: READ_STAGES + inside[name] + WRITE_STAGES
        for op, name in OPERATORS.items()
        if name in inside
    }


def time_program(
    core: Poseidon, program: Program, degree: int, memory: Memory, outside: OutsideNtt | None = None
) -> Timing:
    durations, port, ntt = _durations(core, degree), MemoryPort(memory), _Ntt(core, degree, outside)
    rows, held = degree // core.lanes, dict.fromkeys(OPERATORS, 0)
    table = -(-outside.table_words // core.lanes) if outside else core.ntt._plan.table_beats(degree)
    size, latency = core.row_bits // 8, max(memory.latency - 1, 0)

    def read(start: int, beats: int) -> int:
        return port.move(start + _READ_START + latency, beats=beats, size=size)

    now = port.move(memory.latency, beats=1, size=beat_bytes(COMMAND.size)) + _COMMAND
    for page in program.pages:
        now = read(now, len(page) * core.instruction_beats) + _PAGE_START
        # When each of an engine's instructions finished. Entry 0 stands for the page's start.
        transfers, operations = [now - _NEXT_ON_SAME_ENGINE], [now - _NEXT_ON_SAME_ENGINE]
        for op, after, _, _, _, step, defers in page:
            own, other = (operations, transfers) if step else (transfers, operations)
            start = max(own[-1] + _NEXT_ON_SAME_ENGINE, other[after] + _NEXT_ON_OTHER_ENGINE)
            if step:
                held[Op.NTT] += max(min(start, ntt.idle) - own[-1], 0)
                if op in TRANSFORMS:
                    own.append(ntt.begin(start) if defers else ntt.collect(ntt.begin(start)))
                else:
                    own.append(ntt.collect(start) if op == Op.COLLECT else start + durations[op])
                held[op] += own[-1] - start
            elif op == Op.STORE:
                own.append(
                    port.move(start + _WRITE_START, beats=rows, size=size) + latency + _WRITE_END
                )
            else:
                own.append(read(start, rows if op == Op.LOAD else table) + _READ_END)
        now = max(transfers[-1], operations[-1]) + _PAGE_END
    operators = Counter[str]()
    for op, cycles in held.items():
        operators[OPERATORS[op]] += cycles
    return Timing(port.move(now + 1, beats=1, size=1) + 1, port.bytes_moved, +operators)
