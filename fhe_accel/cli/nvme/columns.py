"""Columns of a user's table as exact integers, which is what TFHE encrypts."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ..streams import say
from .options import in_steps

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?")
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.000\s*")


class Scale(NamedTuple):
    """A column's values are from `low` to `high` times `step`."""

    low: int
    high: int
    step: Fraction = Fraction(1)


def read_columns(
    path: Path, scales: dict[str, Scale], separator: str | None, **reading: Any
) -> list[list[int]]:
    """Each named column as counts of its step."""
    from ...tables.cells import name_key
    from ...tables.numerals import Numerals
    from ...tables.source import ReadOptions, Source

    options = ReadOptions(separator="\t" if separator in ("\\t", "tab") else separator, **reading)
    notes: list[str] = []
    table = Source(path, options, list(scales), notes).table(list(scales))
    for note in notes:
        say(f"Note: {note}")
    if table.is_list:
        raise InputError(f"{path} is no table. Name it .csv, and give it a header.")
    if not (rows := [row for row in table.rows if not row.is_empty]):
        raise InputError(f"{path} has no rows.")
    if any(_SUMMARY.fullmatch(name_key(cell)) for cell in rows[-1].cells):
        raise InputError(f"{path}, row {rows[-1].line}: this is a summary, not data. Remove it.")
    numerals = Numerals(str(path), (row.cells[i] for row in rows for i in table.key_columns))
    columns: list[list[int]] = []
    for (name, (low, high, step)), place in zip(scales.items(), table.key_columns, strict=True):
        columns.append([])
        all_have_points = all("." in row.cells[place] for row in rows)
        for row in rows:
            where = f"{path}, row {row.line}: column {name!r}"
            try:
                value = numerals.read(row, place, name)
            except InputError as error:  # These commands have no --ignore.
                raise InputError(re.sub(r" \(--ignore.*\)", "", str(error))) from None
            if _THOUSANDS.fullmatch(row.cells[place]) and not all_have_points:
                raise InputError(f"{where} holds {row.cells[place]!r}, whose point is ambiguous.")
            if abs(value) >= 1e15:
                raise InputError(f"{where} has over 15 digits, which a table does not keep.")
            columns[-1].append(count := in_steps(Fraction(repr(value)), step, where))
            if not low <= count <= high:
                ends = f"{float(low * step):.15g} to {float(high * step):.15g}"
                raise InputError(f"{where} is {value:.15g}, outside the range of {ends}.")
    return columns
