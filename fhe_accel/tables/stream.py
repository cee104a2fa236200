"""One file as a run of small tables, so that its size does not matter.

A small file or a workbook is read whole, by the usual rules. For a large one those rules look at
its start, and the rest must follow what they found there.
"""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from .. import files
from ..errors import InputError
from . import binary, text
from .grid import Row
from .pair import key_columns
from .source import ReadOptions, Source
from .table import Table, column_places

WHOLE_BYTES, _HEAD_CHARACTERS, _LONGEST_LINE = 1 << 23, 1 << 20, 1 << 24
BATCH_ROWS = 1 << 16


def read_table(
    path: files.PathLike, names: Sequence[str], options: ReadOptions, notes: list[str]
) -> Table:
    """The whole of one file, keyed on `names`, or on its only column."""
    source = Source(path, options, names, notes)
    return source.table(*key_columns([source], [names], options, notes))


def read_batches(
    path: files.PathLike, names: Sequence[str], options: ReadOptions, notes: list[str]
) -> Iterator[Table]:
    """`read_table`, as one or more tables of at most `BATCH_ROWS` rows."""
    start = b""
    if Path(path).is_file() and Path(path).stat().st_size > WHOLE_BYTES:
        with files.reading(path) as file:
            start = file.read(10)
        text.refuse_other_formats(start, str(path))
    rows: Iterator[Row]
    if start.startswith(b"PAR1"):
        table, rows = _parquet(path, names)
    elif start and not start.startswith(b"PK\x03\x04"):
        table, rows = _text(path, start, names, options, notes)
    else:
        table = read_table(path, names, options, notes)
        rows = iter(table.rows)
    yield replace(table, rows=list(islice(rows, BATCH_ROWS)))
    while batch := list(islice(rows, BATCH_ROWS)):
        yield replace(table, rows=batch)


def _parquet(path: files.PathLike, names: Sequence[str]) -> tuple[Table, Iterator[Row]]:
    with binary.reading(str(path), "Parquet file"):
        file = binary.open_parquet(path)
        header = file.schema_arrow.names
    if not names and len(header) != 1:
        raise InputError(f"{path} has {len(header)} columns. Name the key with --column.")

    def cells() -> Iterator[tuple[str, ...]]:
        with binary.reading(str(path), "Parquet file"):
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(BATCH_ROWS, row_groups=[group]):
                    yield from binary.parquet_cells([batch], str(path))

    places = column_places(header, names or header, str(path))
    rows = (Row(number, list(row)) for number, row in enumerate(cells(), 1))
    return Table(source=str(path), header=header, rows=[], key_columns=places), rows


def _lines(path: files.PathLike, encoding: str) -> Iterator[str]:
    number = 0
    with files.reading(path, encoding) as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if "\0" in line or len(line) == _LONGEST_LINE:
                    raise InputError(f"{path} is no text file: see line {number:,}.")
                yield (line.lstrip("\ufeff") if number == 1 else line).removesuffix("\x1a")
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding} after line {number:,}. A large file is read as UTF-8 "
                "unless it starts with a byte order mark, or --encoding names another."
            ) from None


def _encoding(path: files.PathLike, start: bytes, named: str | None) -> str:
    """As in a small file, the one that was named is for text that is not Unicode."""
    if marked := text.marked_encoding(start):
        return marked
    try:
        deque(_lines(path, "utf-8") if named else (), maxlen=0)
    except InputError:
        return str(named)
    return "utf-8"


def _head(lines: Iterable[str]) -> str:
    kept, length, quotes = [], 0, 0
    for line in lines:
        kept.append(line)
        length, quotes = length + len(line), quotes + line.count('"')
        # A quoted cell may run over lines, and the start must not end inside one.
        if length > _HEAD_CHARACTERS * (1 + quotes % 2):
            break
    return "".join(kept)


def _text(
    path: files.PathLike, start: bytes, names: Sequence[str], options: ReadOptions, notes: list[str]
) -> tuple[Table, Iterator[Row]]:
    encoding = _encoding(path, start, options.encoding)
    head = _head(_lines(path, encoding))
    source = Source(path, options, names, notes, content=head.encode(errors="surrogatepass"))
    (chosen,) = key_columns([source], [names], options, notes)
    table, lines = source.table(chosen), _lines(path, encoding)
    if table.is_list:
        return table, (Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, 1))
    if source.is_empty or not source.likely_grid().top:
        raise InputError(f"{path} has only empty rows in its first {len(head):,} characters.")
    separator, header = source.layout(chosen)
    if header is not None:
        places = column_places(header.cells, chosen, source.name)
        table = replace(table, header=header.cells, key_columns=places)
    width = len(header.cells if header else table.rows[0].cells)
    first = header.line + 1 if header else source.likely_grid().top[0].line
    rows = _records(source.name, lines, separator, f'{separator} "' in head and separator != " ")
    return table, (source.fitted(row, width) for row in rows if row.line >= first)


def _records(name: str, lines: Iterable[str], separator: str, spaced: bool) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True), 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line:,}: {error}.") from None
