"""Cells as numbers, with a decimal point or, if the file leaves no doubt, a decimal comma."""

import math
import re
from collections.abc import Iterable

from ..errors import InputError
from .cells import normalise
from .grid import Row

_NUMERAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.ASCII)
_TRUTHS = {"true": "1", "false": "0"}


def _plain(cell: str) -> str:
    cell = normalise(cell, ignore_case=True).replace("\u2212", "-")
    return _TRUTHS.get(cell, cell)


def is_numeral(cell: str) -> bool:
    return _NUMERAL.fullmatch(_plain(cell)) is not None


def number_of(cell: str) -> float | None:
    """A finite number with a decimal point."""
    if not is_numeral(cell) or "," in cell:
        return None
    return value if math.isfinite(value := float(_plain(cell))) else None


class Numerals:
    """Commas are decimal if none of the file's `cells` has a point, and one cannot be thousands."""

    def __init__(self, source: str, cells: Iterable[str]) -> None:
        marked = {_plain(cell) for cell in cells if "," in cell or "." in cell}
        self._source = source
        self._has_decimal_commas = not any("." in cell for cell in marked) and any(
            is_numeral(cell) and not _THOUSANDS.fullmatch(cell) for cell in marked
        )

    def read(self, row: Row, place: int, column: str) -> float:
        cell = row.cells[place]
        value = number_of(cell.replace(",", ".") if self._has_decimal_commas else cell)
        if value is not None:
            return value
        if not normalise(cell):
            problem = "is empty. Fill it in, with 0 if that is meant"
        elif "," in cell and is_numeral(cell):
            problem = f"holds {cell[:40]!r}, whose comma is ambiguous. Write numbers as 1234.5"
        else:
            problem = f"holds {cell[:40]!r}, which is not a number (--ignore leaves a column out)"
        raise InputError(f"{self._source}, row {row.line}: column {column[:40]!r} {problem}.")
