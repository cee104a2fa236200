"""A party's rows of numbers, from a table or a LIBSVM file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from .. import files
from ..errors import InputError
from . import libsvm, limits, text
from .cells import name_key, normalise
from .dataset import Dataset, label_of
from .numerals import Numerals, is_numeral
from .source import ReadOptions, Source
from .table import Table, column_places, listing

_LIBSVM_SUFFIXES = (".libsvm", ".svm", ".svmlight")
_LIBSVM_LINE = re.compile(rb"(?m)^([-+.\d]+[ \t]+)?(qid:\d+ +)?\d+:[-+.\deE]+(\s|$)")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".xlsx", ".xlsm", ".parquet")


def _libsvm_text(path: files.PathLike, options: ReadOptions, notes: list[str]) -> str | None:
    suffix = Path(path).suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        return None
    content = files.read_bytes(path, limit=limits.MAX_BYTES)
    text.refuse_other_formats(content, str(path))
    if suffix in _LIBSVM_SUFFIXES or _LIBSVM_LINE.search(content[:65536]):
        return text.decode(content, str(path), options.encoding, notes)
    return None


def _table(path: files.PathLike, options: ReadOptions, names: list[str], notes: list[str]) -> Table:
    source = Source(path, options, names, [])
    if source.is_empty:
        raise InputError(f"{path} is empty.")
    if not names:
        names = source.likely_columns() if options.header else ["1"]
        if options.header and all(map(is_numeral, names)):
            raise InputError(
                f"{path} is ambiguous: its header {listing(names)} looks like data. Use "
                "--no-header, or give the columns names."
            )
    table = Source(path, options, names, notes).table(names)
    if table.is_list:
        raise InputError(f"{path} is neither a table nor LIBSVM. Name it .csv or .libsvm.")
    return table


def read_features(
    path: files.PathLike,
    options: ReadOptions,
    notes: list[str],
    *,
    label: str | None = None,
    identifier: str | None = None,
    ignored: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> Dataset:
    """The features are the `columns`, or else all but the label, identifier and those `ignored`.

    A column named id is the identifier if no other is. In LIBSVM any `label` is the first field.
    """
    if (content := _libsvm_text(path, options, notes)) is not None:
        if identifier is not None:
            raise InputError(f"{path} is LIBSVM, which has no column {identifier!r}.")
        return libsvm.read(content, str(path), label is not None, columns, notes)
    named = [name for name in (label, identifier) if name is not None]
    table = _table(path, options, [*named, *(columns or [])[:1]], notes)
    rows = [row for row in table.rows if not row.is_empty]
    if not rows:
        raise InputError(f"{path} has no rows.")
    header = table.header or [str(number + 1) for number in range(len(rows[0].cells))]
    taken = dict(zip(named, column_places(header, named, table.source), strict=True))
    if identifier is None and "id" in map(name_key, header):
        identifier = next(name for name in header if name_key(name) == "id")
        taken[identifier] = header.index(identifier)
        notes.append(f"{path}: the column {identifier!r} identifies rows, and is no feature.")
    taken |= {name: i for i, name in enumerate(header) if name_key(name) in map(name_key, ignored)}
    if columns is None:
        columns = [n for i, n in enumerate(header) if normalise(n) and i not in taken.values()]
        if not all(map(normalise, header)):
            notes.append(f"{path}: a column without a name is left out.")
    places = column_places(header, columns, table.source)
    numerals = Numerals(table.source, (row.cells[i] for row in rows for i in places))
    values = np.array([[numerals.read(row, i, header[i]) for i in places] for row in rows])
    labels = identifiers = None
    if label is not None:
        cells = ((row, numerals.read(row, taken[label], label)) for row in rows)
        labels = label_of(table.source, [(row.line, value) for row, value in cells])
    if identifier is not None:
        identifiers = [normalise(row.cells[taken[identifier]]) for row in rows]
        if re.fullmatch(r"(grand )?(totals?|sum|average|mean):?", name_key(identifiers[-1])):
            raise InputError(
                f"{path}, row {rows[-1].line}: this is a summary, not a sample. Remove it."
            )
    return Dataset(
        source=table.source,
        features=sparse.csr_array(values.reshape(len(rows), len(places))),
        names=[normalise(name) for name in columns],
        lines=[row.line for row in rows],
        labels=labels,
        identifiers=identifiers,
    )
