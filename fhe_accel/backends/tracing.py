"""Records kernel calls, and runs programs on shapes alone."""

import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels import Array, Backend, Kernel
from ..kernels.placeholder import Placeholder, origin_of, placeholder


class Operand(NamedTuple):
    """An array in a trace. Views of one array share its `number`, which counts from 0."""

    number: int
    shape: tuple[int, ...]
    dtype: str


class Messages(NamedTuple):
    """A batch of byte strings in a trace, which keeps none of their content."""

    items: int
    size: int


@dataclass(frozen=True)
class Call:
    """One kernel call. A composite's `children` are the calls of its definition."""

    kernel: str
    operands: tuple[Any, ...]
    result: Operand
    children: tuple["Call", ...] = ()


@dataclass(repr=False)
class Trace:
    """A program's kernel calls in order. It is the same on every backend, and holds no data."""

    calls: list[Call] = field(default_factory=list)

    def walk(self) -> Iterator[Call]:
        """Every call, each composite before its children."""
        pending = self.calls[::-1]
        while pending:
            yield (call := pending.pop())
            pending += call.children[::-1]

    def counts(self) -> dict[str, int]:
        """How often each kernel was called, inside composites too."""
        return dict(Counter(call.kernel for call in self.walk()).most_common())

    def __repr__(self) -> str:
        return f"<trace of {len(self.calls):,} calls: {self.counts()}>"


class DryRun(Backend):
    """Gives placeholders of the right shape, and computes nothing."""

    name = "dry run"
    is_dry = True

    def run_missing(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        return kernel.function(*operands)


class Tracer(Backend):
    """Passes each call on to `subject`, and records it.

    A composite's children always come from its definition, run on placeholders. So they do not
    depend on whether the subject overrides it.
    """

    def __init__(self, subject: Backend, trace: Trace, numbers: "_Numbers | None" = None) -> None:
        self.name, self.is_dry = subject.name, subject.is_dry
        self._subject, self._trace, self._numbers = subject, trace, numbers or _Numbers()

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        described = tuple(map(self._describe, operands))
        inner = Trace()
        if kernel.is_composite:
            shapes = tuple(
                placeholder(x.shape, x.dtype, origin_of(x)) if isinstance(x, np.ndarray) else x
                for x in operands
            )
            outline = kernel.expand(Tracer(DryRun(), inner, self._numbers), shapes)
            result = outline if self.is_dry else self._subject.run(kernel, operands)
            self._numbers.alias(result, outline)
        else:
            result = self._subject.run(kernel, operands)
        self._trace.calls.append(
            Call(kernel.name, described, self._describe(result), tuple(inner.calls))
        )
        return result

    def _describe(self, operand: Any) -> Any:
        if isinstance(operand, np.ndarray | Placeholder):
            return Operand(self._numbers.of(operand), operand.shape, operand.dtype.name)
        if isinstance(operand, list | tuple) and operand and isinstance(operand[0], bytes):
            return Messages(len(operand), sum(map(len, operand)))
        return tuple(operand) if isinstance(operand, list) else operand


class _Numbers:
    """Numbers arrays in the order first seen, without keeping them alive."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._count = 0

    def of(self, x: Any) -> int:
        origin = origin_of(x)
        reference, number = self._known.get(id(origin), (None, 0))
        if reference is None or reference() is not origin:
            number, self._count = self._count, self._count + 1
            self._known[id(origin)] = weakref.ref(origin), number
        return number

    def alias(self, x: Any, same: Any) -> None:
        self._known[id(origin_of(x))] = weakref.ref(origin_of(x)), self.of(same)
