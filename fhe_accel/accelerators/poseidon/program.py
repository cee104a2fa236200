"""Operator programs: a kernel's steps, with the scratchpad's slots and the transfers between."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ...backends.tracing import Operand
from ...hdl.poseidon import Poseidon
from ...hdl.poseidon.isa import PAGE, Op
from ...kernels import KERNELS, Array, Kernel, activate
from .graph import Graph, Step

#: A transfer that waits for an operator holds up all behind it. So a slot is left alone for this
#: many steps after its last use, if another will do.
_SETTLING_STEPS = 3


class Room(NamedTuple):
    """The limbs and the twiddle tables that the chip holds."""

    slots: int
    tables: int


class Instruction(NamedTuple):
    """As in `isa.py`. For a transfer, `limb` says which; for TWIDDLES, whether it is inverse."""

    op: Op
    after: int
    modulus: int
    result: int
    limb: int = 0
    step: Step | None = None


@dataclass(frozen=True, eq=False)
class Program:
    """Limb 0 is zero, and the operands' limbs follow it in order. `results` lists the result's."""

    instructions: list[Instruction]
    results: Array

    @property
    def pages(self) -> list[list[Instruction]]:
        return [self.instructions[i : i + PAGE] for i in range(0, len(self.instructions), PAGE)]


class _Allocator:
    """Evicts the limb whose next use is furthest off (Belady's rule).

    It does so early enough to keep some slots free, and takes the one that has been free longest.
    That lets the memory engine run ahead of the operators.
    """

    def __init__(self, graph: Graph, order: list[int], results: set[int], room: Room) -> None:
        self.instructions: list[Instruction] = []
        self._free, self._reserve = deque(range(room.slots)), room.slots // 4
        self._slots: dict[int, int] = {}
        self._uses: dict[int, deque[int]] = defaultdict(deque)
        self._touched: dict[int, int] = {}
        self._unsaved: set[int] = set()
        self._results, self._now, self._end = results, 0, len(order)
        # What each twiddle table holds, with the one last used at the end.
        self._tables: dict[int, tuple[int, bool] | None] = dict.fromkeys(range(room.tables))
        self._counts = [0, 0]
        self._last: list[dict[int, int]] = [{}, {}]
        for time, limb in enumerate(order):
            for operand in set(graph.steps[limb].operands):
                self._uses[operand].append(time)
        finished: deque[int] = deque()
        for self._now, limb in enumerate(order):
            self._operate(limb, graph.steps[limb])
            finished += [limb] if limb in results else []
            while finished and self._is_settled(finished[0]):
                self._save(finished.popleft())
        for limb in finished:
            self._save(limb)

    def _emit(
        self, op: Op, slots: list[int], modulus: int = 0, limb: int = 0, step: Step | None = None
    ) -> None:
        """The instruction waits for the other engine's last use of any of its slots.

        Twiddle table t takes part in that as if it were slot ~t.
        """
        if len(self.instructions) % PAGE == 0:
            self._counts, self._last = [0, 0], [{}, {}]
        engine = int(step is not None)
        after = max(self._last[1 - engine].get(slot, 0) for slot in slots)
        self._counts[engine] += 1
        self._last[engine].update(dict.fromkeys(slots, self._counts[engine]))
        self.instructions.append(
            Instruction(op, after, modulus, max(slots[0], ~slots[0]), limb, step)
        )

    def _is_settled(self, limb: int) -> bool:
        return self._now - self._touched[limb] >= _SETTLING_STEPS

    def _save(self, limb: int) -> None:
        if limb in self._unsaved:
            self._unsaved.remove(limb)
            self._emit(Op.STORE, [self._slots[limb]], limb=limb)
            self._drop_if_dead(limb)

    def _drop_if_dead(self, limb: int) -> None:
        if not self._uses[limb] and not (limb in self._results and limb in self._unsaved):
            self._unsaved.discard(limb)
            self._free.append(self._slots.pop(limb))

    def _claim(self, limb: int, needed: set[int]) -> None:
        def merit(limb: int) -> tuple[bool, int]:
            return self._is_settled(limb), self._uses[limb][0] if self._uses[limb] else self._end

        while len(self._free) <= self._reserve and (others := self._slots.keys() - needed):
            self._save(victim := max(others, key=merit))
            if victim in self._slots:
                self._free.append(self._slots.pop(victim))
        self._slots[limb], self._touched[limb] = self._free.popleft(), self._now

    def _table(self, modulus: int, inverse: bool) -> int:
        """The table with these twiddles. If none has them, they replace the least recently used."""
        wanted = modulus, inverse
        table = min(self._tables, key=lambda number: self._tables[number] != wanted)
        if self._tables.pop(table) != wanted:
            self._emit(Op.TWIDDLES, [~table], *wanted)
        self._tables[table] = wanted
        return table

    def _operate(self, limb: int, step: Step) -> None:
        needed, extra = set(step.operands), []
        for operand in sorted(needed - self._slots.keys()):
            self._claim(operand, needed)
            self._emit(Op.LOAD, [self._slots[operand]], limb=operand)
        if step.op in (Op.NTT, Op.INTT):
            step = step._replace(factor=self._table(step.modulus, step.op == Op.INTT))
            extra = [~step.factor]
        a, b, c = (None if x is None else self._slots[x] for x in (step.a, step.b, step.c))
        read = [self._slots[x] for x in needed]
        for operand in needed:
            self._uses[operand].popleft()
            self._touched[operand] = self._now
        # Every operator has read a row before it writes that row, so it can work in place.
        dying = [x for x in needed if not self._uses[x] and x not in self._results]
        if dying:
            self._unsaved.discard(dying[0])
            self._slots[limb], self._touched[limb] = self._slots.pop(dying[0]), self._now
        else:
            self._claim(limb, needed)
        self._unsaved.add(limb)
        placed = step._replace(a=a or 0, b=b, c=c)
        self._emit(step.op, [self._slots[limb], *read, *extra], step.modulus, step=placed)
        for operand in needed & self._slots.keys():
            self._drop_if_dead(operand)


@lru_cache(maxsize=256)
def _compiled(kernel: str, operands: tuple[Any, ...], room: Room) -> Program:
    graph = Graph()
    numbered = [graph.operand(x.shape) if isinstance(x, Operand) else x for x in operands]
    with activate(graph):
        results = KERNELS[kernel](*numbered)
    limbs = results.ravel().tolist()
    allocator = _Allocator(graph, graph.schedule(limbs), set(limbs), room)
    return Program(allocator.instructions, results[..., 0])


def _outline(operand: Any) -> Any:
    if hasattr(operand, "shape") and len(operand.shape) > 1:
        return Operand(0, (*operand.shape[:-1], 1), "")
    if isinstance(operand, list | tuple) or (hasattr(operand, "shape") and operand.shape):
        return tuple(map(_outline, operand))
    return int(operand) if hasattr(operand, "__index__") else operand


def compile_kernel(kernel: Kernel[...], operands: tuple[Any, ...], core: Poseidon) -> Program:
    """The program for one call. It depends on the operands' shapes and constants alone."""
    return _compiled(kernel.name, tuple(map(_outline, operands)), Room(core.slots, core.ntt.tables))
