"""Rows as text that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Sequence

_FORMULA = re.compile(r'[\t\r]|["\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]')
_NUMBER = re.compile(r" *[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)? *| *[+-] *", re.ASCII)


def is_formula(cell: str) -> bool:
    return _FORMULA.match(cell) is not None and _NUMBER.fullmatch(cell) is None


def escaped(cell: str) -> str:
    return f"'{cell}" if is_formula(cell) else cell


def render(
    rows: Sequence[Sequence[str]], *, separator: str | None = ",", escape: bool = True
) -> str:
    """CSV, or one bare cell a line if `separator` is None. An apostrophe disarms each formula."""
    if escape:
        rows = [[escaped(cell) for cell in row] for row in rows]
    if separator is None:
        return "".join(f"{row[0]}\n" for row in rows)
    lines = []
    for row in rows:
        # The writer quotes only the line ends that its terminator has, so it is given both.
        csv.writer(line := io.StringIO(), delimiter=separator, lineterminator="\r\n").writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)
