"""Where the receiver's matching rows go."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ... import files
from ...errors import InputError
from ..streams import deliver, say

if TYPE_CHECKING:
    from ...tables.table import Table


def check_destinations(inputs: list[Path], output: Path | None, report: Path | None) -> None:
    taken = list(inputs)
    for path in filter(None, (output, report)):
        files.check_writable(path)
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.is_file() and other.is_file() and path.samefile(other)
            ):
                raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
        taken.append(path)
    if output is not None and output.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise InputError(
            f"The rows are written as text, so name a .csv or .txt file, not {output}."
        )


def write_rows(
    table: "Table",
    positions: list[int],
    path: Path | None,
    escape: bool,
    label: str | None = None,
    labels: Sequence[bytes] | None = None,
) -> None:
    """The sender's labels, if there are any, make a last column under the name `label`."""
    from ...protocols.psi.inputs import label_text
    from ...tables.output import is_formula, render

    rows, header = [table.rows[i].cells for i in positions], table.header
    if labels is not None:
        rows = [[*cells, label_text(text)] for cells, text in zip(rows, labels, strict=True)]
        name = label or "label"
        while header and name.casefold() in map(str.casefold, header):
            name = f"sender_{name}"
        header = header and [*header, name]
    rows = [header, *rows] if header else rows
    by_suffix = {".tsv": "\t", ".csv": ","}.get(path.suffix.lower() if path else "")
    usual = None if table.is_list and labels is None else ","
    deliver(render(rows, separator=by_suffix or usual, escape=escape), path)
    if escape and (count := sum(is_formula(cell) for row in rows for cell in row)):
        say(f"Note: an apostrophe was put before {count:,} formula-like cells (see --no-escape).")
