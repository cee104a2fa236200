"""One way to read a file as rows of cells, and where its header lies."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .cells import name_key, normalise

#: A header must be among this many rows that are not empty.
PREVIEW_ROWS = 100
_TITLE_ROWS_OVER_ONE_COLUMN = 5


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
        """The first row that has all the names, if what stands above it can be a title."""
        wanted = set(map(name_key, names))
        candidates = self.top[:1] if self.has_schema else self.top
        found = [i for i, row in enumerate(candidates) if wanted <= set(map(name_key, row.cells))]
        if not found:
            return None
        # A title may spell the name of a column in the wider header that follows it.
        first_wide = next((i for i, row in enumerate(self.top) if row.filled > 1), None)
        place = first_wide if first_wide is not None and first_wide in found else found[0]
        header, above = self.top[place], self.top[:place]
        if header.filled == 1:
            is_title = len(above) <= _TITLE_ROWS_OVER_ONE_COLUMN
        else:
            set_apart = len(above) <= 10 and bool(above) and above[-1].line + 1 < header.line
            is_title = set_apart or all(row.filled < header.filled for row in above)
        return header if is_title else None
