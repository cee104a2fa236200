"""Records kernel calls, and runs programs on shapes alone."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels import Array, Backend, Kernel
from ..kernels.placeholder import Origin, Placeholder, origin_of, placeholder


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

    def __init__(self, subject: Backend, trace: Trace, outlines: "_Outlines | None" = None) -> None:
        self.name, self.is_dry = subject.name, subject.is_dry
        self._subject, self._trace, self._numbers = subject, trace, _Numbers()
        self._outlines = {} if outlines is None else outlines

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        described = tuple(map(self._describe, operands))
        if not kernel.is_composite:
            result = self._subject.run(kernel, operands)
            self._trace.calls.append(Call(kernel.name, described, self._describe(result)))
            return result
        origins = {
            x.number: origin_of(array)
            for x, array in zip(described, operands, strict=True)
            if isinstance(x, Operand)
        }
        outline, count = self._outline(
            kernel, _renumbered(described, {n: i for i, n in enumerate(origins)})
        )
        call = _placed(outline, [*origins, *self._numbers.take(count - len(origins))])
        number, shape, dtype = call.result
        if self.is_dry:
            result = placeholder(shape, dtype, origins.get(number))
        else:
            result = self._subject.run(kernel, operands)
        self._numbers.assign(result, number)
        self._trace.calls.append(call)
        return result

    def _outline(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> tuple[Call, int]:
        """A composite's call with its arrays numbered from 0, and how many there are.

        Programs repeat a few shapes of call many times, so each definition runs once a shape.
        """
        key = kernel, operands
        try:
            return self._outlines[key]
        except KeyError:
            outlines = self._outlines
        except TypeError:  # An operand cannot be hashed.
            outlines, key = {}, (kernel, ())
        inner, origins = Tracer(DryRun(), Trace(), self._outlines), defaultdict[int, Origin](Origin)
        shapes = tuple(
            placeholder(x.shape, x.dtype, origins[x.number]) if isinstance(x, Operand) else x
            for x in operands
        )
        described = tuple(map(inner._describe, shapes))
        result = inner._describe(kernel.expand(inner, shapes))
        call = Call(kernel.name, described, result, tuple(inner._trace.calls))
        return outlines.setdefault(key, (call, inner._numbers.count))

    def _describe(self, operand: Any) -> Any:
        if isinstance(operand, np.ndarray | Placeholder):
            return Operand(self._numbers.of(operand), operand.shape, operand.dtype.name)
        if isinstance(operand, list | tuple) and operand and isinstance(operand[0], bytes):
            return Messages(len(operand), sum(map(len, operand)))
        return tuple(operand) if isinstance(operand, list) else operand


_Outlines = dict[tuple[Kernel[...], tuple[Any, ...]], tuple[Call, int]]


def _renumbered(
    operands: tuple[Any, ...], numbers: Mapping[int, int] | list[int]
) -> tuple[Any, ...]:
    return tuple(
        [Operand(numbers[x[0]], x[1], x[2]) if type(x) is Operand else x for x in operands]
    )


def _placed(call: Call, numbers: list[int]) -> Call:
    *operands, result = _renumbered((*call.operands, call.result), numbers)
    children = tuple([_placed(child, numbers) for child in call.children])
    return Call(call.kernel, tuple(operands), result, children)


class _Numbers:
    """Numbers arrays in the order first seen, without keeping them alive."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], int]] = {}
        self.count = 0

    def take(self, count: int) -> range:
        self.count += count
        return range(self.count - count, self.count)

    def of(self, x: Any) -> int:
        origin = origin_of(x)
        reference, number = self._known.get(id(origin), (None, 0))
        if reference is None or reference() is not origin:
            self.assign(x, number := self.take(1)[0])
        return number

    def assign(self, x: Any, number: int) -> None:
        self._known[id(origin_of(x))] = weakref.ref(origin_of(x)), number
