"""The regression in the paper's own arithmetic: one sample a real number (Section VI-E).

A number from -10 to 10 is a count of steps of 20 / 2^14, and every table rounds down to a step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any, Self

from ...errors import InputError, RangeError
from ...schemes.tfhe import PRESETS, Ciphertext, Keys, Parameters
from ...schemes.tfhe.block import test_vector
from .drive import Drive
from .forms import Bounds, Form
from .graph import Graph
from .program import Program

BITS, LIMIT = 14, 10
STEP = Fraction(2 * LIMIT, 1 << BITS)
_STEPS = range(-(1 << BITS - 1), 1 << BITS - 1)
#: The reciprocal's table holds 1 / (100 v), which keeps it within the range.
RECIPROCAL_SCALE = 100
#: The paper's ring under the smallest secret, which is all that samples without a mask need.
NOISE_FREE = replace(PRESETS["paper-14bit"], dimension=1, allow_insecure=True)

Table = Callable[[int], int]


def scaled_size(bits: int) -> int:
    """Table 18: what the data is divided by at that precision."""
    return (1 << bits) // (2 * LIMIT)


def to_steps(values: Sequence[Any], bits: int = BITS) -> list[int]:
    """Each value over the unrounded 2^bits / 20, so that 1 is one step at that precision."""
    return [math.floor(Fraction(value) * Fraction(2) ** (BITS - bits)) for value in values]


@cache
def _quarter_square(divisor: int) -> Table:
    return lambda z: z * z * STEP.numerator // (4 * divisor * STEP.denominator)


@cache
def _quotient(divisor: int) -> Table:
    return lambda z: z // divisor


def _reciprocal(z: int) -> int:
    return STEP.denominator**2 // (RECIPROCAL_SCALE * z * STEP.numerator**2) if z else 0


def terms(
    x: Sequence[Any], y: Sequence[Any], look_up: Callable[[Any, Table], Any], *, folded: bool
) -> dict[str, Any]:
    """Table 20's rows, on any values that add and subtract.

    That takes 6 D + 10 lookups for D rows. `folded` puts two divisions into their products' tables,
    which leaves out two rows and takes the 6 D + 8 of Table 23.
    """

    def product(a: Any, b: Any, divisor: int = 1) -> Any:
        table = _quarter_square(divisor)
        return look_up(a + b, table) - look_up(a - b, table)

    def total(values: Sequence[Any]) -> Any:
        return sum(values[1:], values[0])

    count, t = len(x), {"sum x": total(x), "sum y": total(y)}
    t["sum xy"] = total([product(a, b) for a, b in zip(x, y, strict=True)])
    t["sum x^2"] = total([product(a, a) for a in x])
    for name, other in ("sum x sum y", t["sum y"]), ("(sum x)^2", t["sum x"]):
        if folded:
            t[f"{name} / D"] = product(t["sum x"], other, count)
        else:
            t[name] = product(t["sum x"], other)
            t[f"{name} / D"] = look_up(t[name], _quotient(count))
    t["covariance"] = t["sum xy"] - t["sum x sum y / D"]
    t["variance"] = t["sum x^2"] - t["(sum x)^2 / D"]
    t["reciprocal"] = look_up(t["variance"], _reciprocal)
    t["A"] = product(t["covariance"] * RECIPROCAL_SCALE, t["reciprocal"])
    t["sum (y - Ax)"] = total([b - product(t["A"], a) for a, b in zip(x, y, strict=True)])
    t["B"] = look_up(t["sum (y - Ax)"], _quotient(count))
    return t


def plain(x: Sequence[int], y: Sequence[int], *, folded: bool = False) -> dict[str, int]:
    """The terms in steps, on plain integers. It raises if one overflows."""

    def checked(value: int) -> int:
        if value not in _STEPS:
            raise RangeError(
                f"These {len(x)} rows overflow: a value reaches {float(value * STEP):.3g}, outside "
                f"-{LIMIT} to {LIMIT}. Use fewer rows, or the exact regression."
            )
        return value

    if len(x) != len(y) or len(x) < 2:
        raise InputError(f"A line needs two or more rows of x and y, not {len(x)} and {len(y)}.")
    found = terms(x, y, lambda z, table: table(checked(z)), folded=folded)
    return {name: checked(value) for name, value in found.items()}


@dataclass(frozen=True)
class _Wire:
    graph: Graph
    node: int

    def __add__(self, other: Self) -> Self:
        return replace(self, node=self.graph.add(self.node, other.node))

    def __sub__(self, other: Self) -> Self:
        return replace(self, node=self.graph.subtract(self.node, other.node))

    def __mul__(self, factor: int) -> Self:
        return replace(self, node=self.graph.scale(self.node, factor))


def program(parameters: Parameters, rows: int, *, folded: bool) -> tuple[Program, list[str]]:
    """It takes x and y, and gives one array of the terms that are named beside it.

    No range is checked, as in the paper: an overflow wraps around.
    """
    if parameters.bits != BITS or not parameters.approximate:
        raise InputError("The paper's arithmetic needs parameters such as paper-14bit's.")
    graph = Graph(parameters)

    @cache
    def number_of(table: Table) -> int:
        words = [table(z) * parameters._step for z in _STEPS]
        return graph.table(test_vector(parameters, _STEPS[0], words))

    def look_up(z: _Wire, table: Table) -> _Wire:
        return _Wire(graph, graph.bootstrap(z.node, number_of(table)))

    column = Form.declared(parameters, _STEPS[0], _STEPS[-1], rows)
    x, y = ([_Wire(graph, node) for node in graph.input(column)] for _ in "xy")
    found = terms(x, y, look_up, folded=folded)
    ends = 2 * _STEPS[0], 2 * _STEPS[-1] + 1
    noisiest = parameters._stored_noise((2 * rows + 2) * parameters._deviation)
    result = Form((len(found),), *ends, (Bounds(*ends, noisiest),))
    return graph.program([(result, [wire.node for wire in found.values()])]), list(found)


def fit(
    drive: Drive,
    keys: Keys,
    x: Sequence[int],
    y: Sequence[int],
    *,
    noise_free: bool = False,
    folded: bool = False,
) -> dict[str, int]:
    """The terms in steps, as the drive computes them. It must hold `keys.public`.

    With `noise_free`, the samples have no mask and no error, so they hide nothing. Every bootstrap
    still runs, and selects exactly the entry that is meant.
    """
    plain(x, y, folded=folded)
    code, names = program(keys.public.parameters, len(x), folded=folded)
    with drive.blobs.together():
        for name, values in ("approximate/x", x), ("approximate/y", y):
            column = keys.secret.encrypt(values, low=_STEPS[0], high=_STEPS[-1])
            if noise_free:
                column = Ciphertext._of(column._blocks[0].constant(values))
            drive.store(name, column)
        drive.run(code, "approximate/x", "approximate/y", into="approximate/terms")
    values = keys.secret.decrypt(drive.load("approximate/terms")).tolist()
    return dict(zip(names, values, strict=True))
