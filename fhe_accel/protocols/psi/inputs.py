"""Key columns and the sender's labels, from the cells of a table."""

from collections.abc import Iterable, Sequence

from ...errors import InputError
from ...tables.cells import Unreliable
from ...tables.table import Table, column_places


def column_names(column: str | Sequence[str] | None) -> list[str]:
    """The option `column`, which is one name or several."""
    listed = column if isinstance(column, Iterable) and not isinstance(column, str) else [column]
    return [str(name) for name in listed if name is not None]


def label_bytes(cell: str, where: str) -> bytes:
    if isinstance(cell, Unreliable):
        raise InputError(f"{where}: the label {cell[:60]!r} {cell.cause}.")
    return cell.encode(errors="surrogatepass")


def label_text(label: bytes) -> str:
    return label.decode(errors="replace")


def labels_of(table: Table, name: str) -> list[bytes]:
    """Each row's label, as it stands. A table with no header numbers its columns from 1."""
    if table.is_list:
        raise InputError(f"{table.source} is read as one item a line, so it has no labels.")
    if not table.rows:
        return []
    numbers = [str(place + 1) for place in range(len(table.rows[0].cells))]
    (place,) = column_places(table.header or numbers, [name], table.source)
    return [label_bytes(cells[place], f"{table.source}, row {line}") for line, cells in table.rows]


def labelled_keys(keys: Sequence[bytes], labels: Sequence[bytes]) -> dict[bytes, bytes]:
    """A key may repeat, but only with the same label."""
    found: dict[bytes, bytes] = {}
    for key, label in zip(keys, labels, strict=True):
        if key and found.setdefault(key, label) != label:
            raise InputError(
                f"The sender's key {key[:60].decode(errors='replace')!r} has two different labels."
            )
    return found
