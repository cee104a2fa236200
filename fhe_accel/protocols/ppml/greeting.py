"""The first messages: the parties check that they mean the same run on the same rows."""

import hashlib
import json
from typing import Any

from ...container import Reader, Writer
from ...errors import InputError, MismatchError
from ...tables.dataset import Dataset
from ..dialogue import Steps, swap

_HELLO, _ROWS = "ppml greeting", "digest of row identifiers"


def _agree_on(identifiers: Any) -> Steps[bool]:
    digest = hashlib.sha256(json.dumps(list(identifiers)).encode()).digest()
    answer = yield from swap(Writer(_ROWS).put_bytes("digest", digest).to_bytes())
    return Reader(answer, _ROWS).get_bytes("digest") == digest


def _compare_rows(data: Dataset, their_rows: int, their_identifiers: bool) -> Steps[None]:
    """Bisection on digests finds the first row that differs, and shows none after it."""
    shared = min(len(data), their_rows)
    own = data.identifiers if their_identifiers else None
    if own is not None and not (yield from _agree_on(own[:shared])):
        same, different = 0, shared
        while different - same > 1:
            middle = (same + different) // 2
            agreed = yield from _agree_on(own[:middle])
            same, different = (middle, different) if agreed else (same, middle)
        raise InputError(
            f"{data.source}, row {data.lines[same]}: the rows do not line up. This is "
            f"{own[same][:40]!r}, and the other party's sample number {same + 1:,} is not. "
            "Both files must list the same samples in the same order."
        )
    if len(data) != their_rows:
        is_longer = len(data) > shared
        raise InputError(
            f"{data.source}, row {data.lines[shared if is_longer else -1]}: the rows do not line "
            f"up. {'This row has no partner' if is_longer else 'The file ends here'}, as it has "
            f"{len(data):,} samples and the other party's has {their_rows:,}."
        )


def require_rows(data: Dataset) -> None:
    if not len(data):
        raise InputError(f"{data.source} has no rows.")


def greet(data: Dataset, has_labels: bool, terms: dict[str, Any], columns: int) -> Steps[int]:
    """Both must have the same `terms`. Gives the other party's number of columns."""
    require_rows(data)
    writer = Writer(_HELLO, terms=terms, rows=len(data), columns=columns, has_labels=has_labels)
    writer.fields["has_identifiers"] = data.identifiers is not None
    reader = Reader((yield from swap(writer.to_bytes())), _HELLO, source="The greeting")
    theirs = reader.field("terms", dict)
    for name, value in terms.items():
        if theirs.get(name) != value:
            raise MismatchError(
                f"The parties disagree on {name}: {value!r} here, {theirs.get(name)!r:.40} there."
            )
    if reader.field("has_labels", bool) == has_labels:
        raise MismatchError(
            "Exactly one party must hold the labels, and "
            f"{'both do' if has_labels else 'neither does'}."
        )
    rows = reader.integer("rows", 1, 1 << 40)
    yield from _compare_rows(data, rows, reader.field("has_identifiers", bool))
    return reader.integer("columns", 0, 1 << 24)
