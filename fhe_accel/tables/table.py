"""A table with its key columns chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import InputError
from .cells import Unreliable, name_key, to_key
from .grid import Row


def listing(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names if name.strip()]
    return ", ".join(shown[:50]) + (", ..." if len(shown) > 50 else "") or "none"


def column_places(header: Sequence[str], names: Sequence[str], source: str) -> list[int]:
    """Where each name stands. An exact spelling wins over one in another case."""
    places = []
    for name in names:
        found = [i for i, column in enumerate(header) if column == name]
        found = found or [
            i for i, column in enumerate(header) if name_key(column) == name_key(name)
        ]
        if not found:
            raise InputError(
                f"{source} has no column {name!r}. Its columns are: {listing(header)}."
            )
        if len(found) > 1:
            raise InputError(
                f"{source} has {len(found)} columns named {name!r}, which is ambiguous."
            )
        places.append(found[0])
    return places


@dataclass(frozen=True, kw_only=True)
class Table:
    source: str
    header: list[str] | None
    rows: list[Row]
    key_columns: list[int]
    #: Whether it is a plain list, one item a line.
    is_list: bool = False
    #: The title rows and the header.
    preamble: list[Row] = field(default_factory=list)

    def keys(self, ignore_case: bool) -> list[bytes]:
        """Each row's key, which is empty if the row has none."""
        keys = []
        for line, cells in self.rows:
            chosen = [cells[place] for place in self.key_columns]
            for cell in chosen:
                if isinstance(cell, Unreliable):
                    raise InputError(
                        f"{self.source}, row {line}: the key {cell[:60]!r} {cell.cause}."
                    )
            keys.append(to_key(chosen, ignore_case))
        return keys
