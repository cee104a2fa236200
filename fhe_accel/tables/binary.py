"""Workbooks and Parquet files, as text cells."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..errors import Error, InputError
from .cells import Unreliable, entries, to_text
from .grid import Grid, Row

MAX_BYTES = 1 << 30
MAX_ROWS = 1 << 24
_SPREADSHEET_DIGITS = 15


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """The readers raise errors of many types on a damaged file, and warn of styles that we skip."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Error, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{name} is not a readable {kind}: {error}") from None


def _check_size(name: str, unpacked: int, rows: int = 0) -> None:
    if unpacked > MAX_BYTES:
        raise InputError(f"{name} is too large: it unpacks to over {MAX_BYTES:,} bytes.")
    if rows > MAX_ROWS:
        raise InputError(f"{name} is too large: it has over {MAX_ROWS:,} rows.")


def _replay(rows: list[Row], strict: bool) -> Iterator[Row]:
    return iter(rows)


def _cell_text(cell: Any) -> str:
    if cell.data_type == "e":
        return Unreliable.because(str(cell.value), "is a spreadsheet error")
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if not isinstance(cell.value, int | float):
        return to_text(cell.value)
    text = to_text(float(cell.value), exact_below=10.0**_SPREADSHEET_DIGITS)
    if isinstance(text, Unreliable):
        return Unreliable.because(str(cell.value), text.cause)
    return _as_shown(text, cell.number_format or "") if text.isdigit() else text


def _as_shown(digits: str, number_format: str) -> str:
    """A format such as 000 or 00000-0000 is how a spreadsheet shows and exports an ID."""
    pattern = re.sub(r'[\\"]', "", number_format.partition(";")[0])
    if not re.fullmatch(r"0[0#]*([- ][0#]+)*", pattern):
        return digits
    rest = list(digits.zfill(len(re.findall("[0#]", pattern))))
    shown = [rest.pop() if mark in "0#" else mark for mark in reversed(pattern)]
    return "".join([*rest, *reversed(shown)])


def workbook(content: bytes, name: str) -> list[Grid]:
    """Each visible sheet."""
    import openpyxl

    def sheets(data_only: bool) -> list[Any]:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        visible: list[Any] = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # Some writers declare too few rows.
        return visible

    grids = []
    with reading(name, "xlsx workbook"):
        _check_size(
            name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        )
        for number, sheet in enumerate(sheets(data_only=False)):
            rows, formulas = [], {}
            for line, cells in enumerate(sheet.iter_rows(), 1):
                _check_size(name, 0, line)
                rows.append(Row(line, [_cell_text(cell) for cell in cells]))
                if places := [i for i, cell in enumerate(cells) if cell.data_type == "f"]:
                    formulas[line] = places
            if formulas:
                for row, cells in zip(
                    rows, sheets(data_only=True)[number].iter_rows(), strict=True
                ):
                    for place in formulas.get(row.line, ()):
                        row.cells[place] = _formula_text(cells[place], row.cells[place])
            width = max((len(row.cells) for row in rows), default=0)
            _check_size(name, 8 * width * len(rows))
            for row in rows:
                row.cells.extend([""] * (width - len(row.cells)))
            grids.append(Grid(name, sheet.title, partial(_replay, rows)))
    return grids


def _formula_text(saved: Any, formula: str) -> str:
    if saved.value is None and saved.data_type == "n":
        return Unreliable.because(
            formula, "is a formula with no saved value; open and save the file"
        )
    return _cell_text(saved)


def parquet(content: bytes, name: str) -> list[Grid]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with reading(name, "Parquet file"):
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = (file.metadata.row_group(i) for i in range(file.num_row_groups))
        _check_size(name, sum(group.total_byte_size for group in groups), file.metadata.num_rows)
        table = file.read()
        cells = zip(
            *([to_text(value) for value in entries(column)] for column in table.columns),
            strict=True,
        )
        rows = [Row(0, table.column_names), *(Row(n, list(row)) for n, row in enumerate(cells, 1))]
    return [Grid(name, "", partial(_replay, rows), has_schema=True)]
