"""What a paper's package declares: its printed cells, and the functions that compute ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Place = tuple[str, str]  # (row, column)
Source = Literal["measured", "simulated", "modelled", "fitted"]


class Printed(NamedTuple):
    """A cell as the paper has it. A `quoted` one is another's design, power or ASIC area."""

    row: str
    column: str
    value: float | str | None
    unit: str = ""
    quoted: bool = False


@dataclass(frozen=True)
class Value:
    """Our figure for a cell. A fit's note names its constants and gives the unfitted value."""

    ours: float | str
    source: Source
    note: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    clock_mhz: float | None = None
    #: The size really run, if it is not the paper's.
    size: str | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Experiment:
    """A function that computes some cells.

    It takes no argument, so it cannot see what is printed.
    """

    run: Callable[[], Mapping[Place, Value]]
    places: Sequence[Place]
    #: Whether it is long, and so waits for --full.
    full: bool = False


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    title: str
    printed: Sequence[Printed]
    experiments: Sequence[Experiment]
