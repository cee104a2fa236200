"""The paper's machine, and what traced calls cost on it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fhe_accel.accelerators.poseidon import Poseidon
from fhe_accel.accelerators.poseidon.machine import stretches_on
from fhe_accel.accelerators.poseidon.stretches import Stretch
from fhe_accel.accelerators.poseidon.timing import time_program
from fhe_accel.backends.tracing import Call
from fhe_accel.errors import Error
from fhe_accel.hdl.poseidon.isa import Op
from fhe_accel.lab.reproduction import Value

PAPER, CLOCK_MHZ, HBM = Poseidon.paper(), Poseidon.paper_clock_mhz, Poseidon.paper_memory
TUNED_MACHINE = Poseidon.tuned()
DEGREE = 65536
OPERATORS = "MA", "MM", "NTT", "Automorphism"
WAITING = "Waiting for HBM"


@dataclass
class Cost:
    cycles: int = 0
    bytes_moved: int = 0
    operators: Counter[str] = field(default_factory=Counter)
    #: The part of `bytes_moved` that is twiddle tables.
    twiddle_bytes: int = 0

    def add(self, other: "Cost", times: int = 1) -> None:
        self.cycles += times * other.cycles
        self.bytes_moved += times * other.bytes_moved
        self.twiddle_bytes += times * other.twiddle_bytes
        self.operators.update({name: times * cycles for name, cycles in other.operators.items()})

    @property
    def seconds(self) -> float:
        return self.cycles / CLOCK_MHZ / 1e6

    @property
    def utilisation(self) -> float:
        """Of the HBM's bandwidth, in percent."""
        return 100 * self.bytes_moved / (self.cycles * (HBM.bytes_per_cycle or 0))

    @property
    def utilisation_by_data(self) -> float:
        """The same, if twiddle tables are not counted."""
        return self.utilisation * (1 - self.twiddle_bytes / self.bytes_moved)

    def shares(self) -> dict[str, float]:
        """Each operator's percentage of the time. The MA behind MM in a cascade counts as MM."""
        cycles = {name: self.operators[name] for name in OPERATORS}
        cycles[WAITING] = self.cycles - sum(cycles.values())
        return {name: 100 * count / self.cycles for name, count in cycles.items()}


def on_chip(calls: Sequence[Call]) -> list[Stretch]:
    """The programs that the calls compile into. It raises if one would fall to the host."""
    parts = list(stretches_on(PAPER._circuit().component, calls))
    if left := {part.kernel for part in parts if isinstance(part, Call)}:
        raise Error(f"Poseidon cannot take these calls of {', '.join(sorted(left))}.")
    return [part for part in parts if isinstance(part, Stretch)]


_COSTS: dict[tuple[Any, int, Poseidon], Cost] = {}


def _cost(stretch: Stretch, core: Any) -> Cost:
    program = stretch.program(core)
    timing = time_program(core, program, stretch.degree, HBM)
    beats = core.ntt._plan.table_beats(stretch.degree)
    beats *= sum(x.op == Op.TWIDDLES for x in program.instructions)
    return Cost(timing.cycles, timing.bytes_moved, timing.operators, beats * core.row_bits // 8)


def costs_on(programs: Iterable[Stretch], machines: Sequence[Poseidon]) -> dict[Poseidon, Cost]:
    """As `fa.lab.model(..., across_kernels=True)` prices them, kept apart by operator.

    It takes several machines at once, so that each program is compiled only once.
    """
    costs = {machine: Cost() for machine in machines}
    for stretch in programs:
        for machine, cost in costs.items():
            if (key := (stretch.form, stretch.degree, machine)) not in _COSTS:
                _COSTS[key] = _cost(stretch, machine._circuit().component)
            cost.add(_COSTS[key])
    return costs


def total(calls: Sequence[Call], machine: Poseidon = PAPER) -> Cost:
    return costs_on(on_chip(calls), [machine])[machine]


def modelled(ours: float, note: str = "", machine: Poseidon = PAPER, **parameters: Any) -> Value:
    parameters = {**asdict(machine), **asdict(HBM), **parameters}
    return Value(ours, "modelled", note, parameters, CLOCK_MHZ)
