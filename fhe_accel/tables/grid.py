"""One way to read a file as rows of cells, and where its header lies."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..errors import InputError
from .cells import name_key, normalise

#: A header must be among this many rows that are not empty.
PREVIEW_ROWS = 100
_TITLE_ROWS, _TITLE_ROWS_OVER_ONE_COLUMN = 10, 5


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if normalise(cell))

    @property
    def is_empty(self) -> bool:
        return not any(map(normalise, self.cells))


@dataclass(frozen=True)
class Grid:
    """A text file under one separator, a sheet of a workbook, or a Parquet file.

    `read(strict)` gives its rows. A strict read raises on a fault that a look at the top forgives.
    """

    source: str
    label: str
    read: Callable[[bool], Iterator[Row]]
    #: Whether the format itself makes the first row the header.
    has_schema: bool = False

    @cached_property
    def top(self) -> list[Row]:
        return list(islice((row for row in self.read(False) if not row.is_empty), PREVIEW_ROWS))

    @cached_property
    def usual_width(self) -> tuple[int, int]:
        """The commonest number of cells at the top, and how many rows have it."""
        counts = Counter(len(row.cells) for row in self.top)
        return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))

    def likely_header(self) -> Row | None:
        """With no names to go by: the first row that is no title. A title fills few cells."""
        if self.has_schema or sum(row.filled > 1 for row in self.top) * 2 < len(self.top):
            wide = self.top
        else:
            wide = [row for row in self.top if row.filled > 1]
            most = max((row.filled for row in wide), default=0)
            wide = [row for row in wide if row.filled * 2 > most]
            # An unnamed index column leaves a header one name short.
            if self.top and len(self.top[0].cells) == 2 and not self.top[0].cells[0]:
                wide = self.top
        return wide[0] if wide else None

    def find_header(self, names: Sequence[str]) -> Row | None:
        """The row that has all the names, if what stands above it can be a title."""
        wanted = set(map(name_key, names))
        candidates = self.top[:1] if self.has_schema else self.top
        found = [i for i, row in enumerate(candidates) if wanted <= set(map(name_key, row.cells))]
        if not found:
            return None
        place = found[0]
        for later in found[1:]:
            if later <= _TITLE_ROWS and self._is_title_of(place, later, wanted):
                place = later
        header, above = self.top[place], self.top[:place]
        if header.filled == 1:
            is_title = place <= _TITLE_ROWS_OVER_ONE_COLUMN
        else:
            set_apart = place <= _TITLE_ROWS and self._follows_a_gap(place)
            is_title = place <= 1 or set_apart or all(row.filled < header.filled for row in above)
        return header if is_title else None

    def _follows_a_gap(self, place: int) -> bool:
        before, row = self.top[max(place - 1, 0)], self.top[place]
        return before.line + 1 + sum(cell.count("\n") for cell in before.cells) < row.line

    def _is_title_of(self, first: int, second: int, wanted: set[str]) -> bool:
        """Two rows both have the names. A title may spell one, and so may a cell of data."""
        upper, lower = self.top[first], self.top[second]
        # An unnamed index column leaves a header one name short.
        is_indexed = not upper.cells[0] and upper.filled == len(upper.cells) - 1
        is_fuller, gap = lower.filled > upper.filled + is_indexed, self._follows_a_gap(second)
        if is_fuller and (gap or upper.filled == 1):
            return True
        places = [[name_key(cell) in wanted for cell in row.cells] for row in (upper, lower)]
        if is_fuller or (gap and places[0] != places[1]):
            raise InputError(
                f"{self.source} is ambiguous: its header could be row {upper.line} or row "
                f"{lower.line}. Remove what stands above the header, or name every column."
            )
        return False
