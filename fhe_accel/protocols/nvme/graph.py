"""The compiler's back end: a graph of operations on samples, and its register allocation."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InputError, MismatchError
from ...kernels import Array
from ...kernels.torus import Instruction, Operation
from ...schemes.tfhe import Parameters
from .forms import Form
from .instructions import MAX_INSTRUCTIONS
from .metadata import sample, table
from .program import Port, Program

_WORDS = 1 << 32


class _Node(NamedTuple):
    """With no operation it is a constant, whose phase is `value`, or else an input."""

    operation: Operation | None
    operands: tuple[int, ...] = ()
    #: A factor, a test vector's number or a constant's phase.
    value: int | None = None


class Graph:
    """Nodes are numbered as they are made, and equal ones are made once.

    Only rules that hold modulo 2^32 simplify it, so a program gives the same bits as the
    operations that were traced.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._nodes: list[_Node] = []
        self._known: dict[_Node, int] = {}
        self._vectors: dict[bytes, tuple[int, Array]] = {}
        self._inputs: list[tuple[Form, range]] = []

    def _require_same(self, other: object) -> None:
        if other is not self:
            raise MismatchError("A compiled function takes its ciphertexts as arguments.")

    def _node(self, operation: Operation | None, *operands: int, value: int | None = None) -> int:
        node = _Node(operation, operands, value)
        if node not in self._known:
            if len(self._nodes) >= MAX_INSTRUCTIONS // 2:
                raise InputError(f"The function needs over {len(self._nodes):,} instructions.")
            self._known[node] = len(self._nodes)
            self._nodes.append(node)
        return self._known[node]

    def _phase(self, node: int) -> int | None:
        return None if self._nodes[node].operation else self._nodes[node].value

    def input(self, form: Form) -> range:
        nodes = range(len(self._nodes), len(self._nodes) + form.samples)
        self._nodes += [_Node(None)] * form.samples
        self._inputs.append((form, nodes))
        return nodes

    def constant(self, word: int) -> int:
        return self._node(None, value=word % _WORDS)

    def add(self, a: int, b: int) -> int:
        if self._phase(a) is not None:
            a, b = b, a
        if (word := self._phase(b)) is not None:
            if (other := self._phase(a)) is not None:
                return self.constant(word + other)
            operation, operands, _ = self._nodes[a]
            if operation == Operation.HOMADD and (inner := self._phase(operands[1])) is not None:
                return self.add(operands[0], self.constant(word + inner))
            if not word:
                return a
        return self._node(Operation.HOMADD, a, b)

    def subtract(self, a: int, b: int) -> int:
        if (word := self._phase(b)) is not None:
            return self.add(a, self.constant(-word))
        return self._node(Operation.HOMSUB, a, b)

    def scale(self, a: int, factor: int) -> int:
        factor, word = factor % _WORDS, self._phase(a)
        if word is not None or not factor:
            return self.constant((word or 0) * factor)
        return a if factor == 1 else self._node(Operation.HOMINTMULT, a, value=factor)

    def table(self, test_vector: Array) -> int:
        """The number of a noiseless test vector."""
        body = test_vector[0, 0]
        return self._vectors.setdefault(body.tobytes(), (len(self._vectors), body))[0]

    def bootstrap(self, a: int, table_number: int) -> int:
        return self._node(Operation.BOOTSTRAP, a, value=table_number)

    def program(self, outputs: Sequence[tuple[Form, Sequence[int]]]) -> Program:
        """The instructions that the outputs need, in order.

        An instruction overwrites its first operand, so that is copied only if it is needed later.
        """
        forever = len(self._nodes)
        last_use = {node: forever for _, nodes in outputs for node in nodes}
        for number in reversed(range(forever)):
            for operand in self._nodes[number].operands if number in last_use else ():
                last_use.setdefault(operand, number)
        given = [node for _, nodes in self._inputs for node in nodes]
        fixed = {n: word for n in sorted(last_use) if (word := self._phase(n)) is not None}
        last_use |= dict.fromkeys(fixed, forever)
        held = {node: sample(place) for place, node in enumerate([*given, *fixed], 1)}
        used, bodies = len(held), [body for _, body in self._vectors.values()]
        free: list[int] = []
        tables: dict[int, int] = {}
        code = []
        for number, (operation, operands, value) in enumerate(self._nodes):
            if operation is None or number not in last_use:
                continue
            if operation == Operation.HOMADD and last_use[operands[0]] != number:
                operands = operands[::-1] if last_use[operands[1]] == number else operands
            target = held[operands[0]]
            if last_use[operands[0]] != number:
                used += not free
                target = heapq.heappop(free) if free else sample(used)
                code.append(Instruction(Operation.MOVE, target, held[operands[0]]))
            held[number] = target
            if value is None:
                code.append(Instruction(operation, target, held[operands[1]]))
                if last_use[operands[1]] == number and held[operands[1]] != target:
                    heapq.heappush(free, held[operands[1]])
            elif operation == Operation.BOOTSTRAP:
                vector = tables.setdefault(value, table(len(tables)))
                code.append(Instruction(operation, vector, target))
            else:
                code.append(Instruction(operation, target, value))

        def ports(values: Sequence[tuple[Form, Sequence[int]]]) -> tuple[Port, ...]:
            return tuple(Port(form, tuple(held[node] for node in nodes)) for form, nodes in values)

        return Program(
            parameters=self.parameters,
            code=(*code, Instruction(Operation.RETURN, held[outputs[0][1][0]])),
            inputs=ports(self._inputs),
            outputs=ports(outputs),
            tables={register: bodies[number] for number, register in tables.items()},
            constants={held[node]: word for node, word in fixed.items()},
        )
