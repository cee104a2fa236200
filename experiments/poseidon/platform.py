"""The paper's machine, and what traced calls cost on it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from fhe_accel.accelerators.poseidon import Poseidon
from fhe_accel.accelerators.poseidon.program import Program, compile_kernel
from fhe_accel.accelerators.poseidon.timing import time_program
from fhe_accel.backends.tracing import Call, Operand
from fhe_accel.kernels import KERNELS
from fhe_accel.lab.reproduction import Value

PAPER, CLOCK_MHZ, HBM = Poseidon.paper(), Poseidon.paper_clock_mhz, Poseidon.paper_memory
DEGREE = 65536
OPERATORS = "MA", "MM", "NTT", "Automorphism"
WAITING = "Waiting for HBM"


@dataclass
class Cost:
    cycles: int = 0
    bytes_moved: int = 0
    operators: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Cost", times: int = 1) -> None:
        self.cycles += times * other.cycles
        self.bytes_moved += times * other.bytes_moved
        self.operators.update({name: times * cycles for name, cycles in other.operators.items()})

    @property
    def seconds(self) -> float:
        return self.cycles / CLOCK_MHZ / 1e6

    @property
    def utilisation(self) -> float:
        """Of the HBM's bandwidth, in percent."""
        return 100 * self.bytes_moved / (self.cycles * (HBM.bytes_per_cycle or 0))

    def shares(self) -> dict[str, float]:
        """Each operator's percentage of the time. The MA behind MM in a cascade counts as MM."""
        cycles = {name: self.operators[name] for name in OPERATORS}
        cycles[WAITING] = self.cycles - sum(cycles.values())
        return {name: 100 * count / self.cycles for name, count in cycles.items()}


def shape_of(call: Call) -> Call:
    """A call less what does not change its cost: its arrays' numbers, and `scale`'s factors."""
    operands = [x._replace(number=0) if isinstance(x, Operand) else x for x in call.operands]
    if call.kernel == "scale":
        operands[2:] = [(1,) * len(call.operands[0])] * 2
    return Call(call.kernel, tuple(operands), call.result._replace(number=0))


def program_of(call: Call, machine: Poseidon = PAPER) -> Program:
    return compile_kernel(KERNELS[call.kernel], call.operands, machine._circuit().component)


_COSTS: dict[tuple[Call, Poseidon], Cost] = {}


def cost_of(call: Call, machine: Poseidon = PAPER) -> Cost:
    """By the model that `fa.lab.model(..., accelerator=machine)` uses, kept apart by operator."""
    if (key := (shape_of(call), machine)) not in _COSTS:
        core, degree = machine._circuit().component, call.result.shape[-1]
        timing = time_program(core, program_of(key[0], machine), degree, HBM)
        _COSTS[key] = Cost(timing.cycles, timing.bytes_moved, timing.operators)
    return _COSTS[key]


def total(calls: Iterable[Call], machine: Poseidon = PAPER) -> Cost:
    cost = Cost()
    for call, times in Counter(map(shape_of, calls)).items():
        cost.add(cost_of(call, machine), times)
    return cost


def modelled(ours: float, note: str = "", machine: Poseidon = PAPER, **parameters: Any) -> Value:
    parameters = {**asdict(machine), **asdict(HBM), **parameters}
    return Value(ours, "modelled", note, parameters, CLOCK_MHZ)
