"""Making and changing a database, in memory that depends on a partition and not on the set."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from .... import files, progress
from ....container import Reader, Writer
from ....errors import InputError
from ....kernels import Array
from ....numbers import integer
from ....ring.sampling import Stream
from ....schemes import oprf
from ....schemes.bfv import encoder
from ....tables.source import ReadOptions
from ....tables.stream import read_batches
from ....tables.table import Table
from ...workers import Workers
from .. import bounds, hashing, table
from ..inputs import column_names, labels_of
from ..labels import MAX_LABEL_BYTES
from ..parameters import MAX_RECEIVER_SIZE, MAX_SENDER_SIZE, PARTITION_LOG2, Parameters
from ..planner import choose_parameters
from ..presets import PAPER_SLICES
from ..sender import oprf_outputs, sealed_entries
from ..table import Entries
from .database import (
    Database,
    Keying,
    Partition,
    bundle_to_bytes,
    entries_from_bytes,
    entries_to_bytes,
    require_order,
)
from .draft import Draft

_PIECE = "PSI hashed rows"


def stored_parameters(
    items: int, capacity: int | None, query_size: int | None, **options: Any
) -> Parameters:
    """By default a database has room for an eighth more items, and takes 256 to 4,096 a query."""
    roomy = max(items, min(items + items // 8 + 64, MAX_SENDER_SIZE))
    capacity = roomy if capacity is None else integer("capacity", capacity, 1)
    query_size = min(max(items, 256), 4096) if query_size is None else query_size
    integer("The query size", query_size, 1, MAX_RECEIVER_SIZE)
    if options.get("preset") in PAPER_SLICES:
        raise InputError("A database is exact and secure, so it takes no paper's preset.")
    return choose_parameters(capacity, query_size, stored=True, **options)


@dataclass(frozen=True, kw_only=True)
class _Input:
    """A file of items. It is read once to check and count it, and again to hash it."""

    path: files.PathLike
    columns: Sequence[str]
    reading: ReadOptions
    ignore_case: bool
    label: str | None

    def batches(self, notes: list[str]) -> Iterator[tuple[Table, list[bytes], list[bytes]]]:
        """Each batch, with its rows' keys and labels."""
        for batch in read_batches(self.path, self.columns, self.reading, notes):
            keys = batch.keys(self.ignore_case)
            yield batch, keys, labels_of(batch, self.label) if self.label else [b""] * len(keys)

    def survey(self, notes: list[str], label_limit: int) -> "_Survey":
        if Path(self.path).exists() and not Path(self.path).is_file():
            raise InputError(f"{self.path} is read twice, so it must be a regular file.")
        digests, rows, keyed, longest, width = [], 0, 0, 0, 0
        with progress.task(f"Reading {self.path}"):
            for batch, keys, labels in self.batches(notes):
                sizes = [len(label) * bool(key) for key, label in zip(keys, labels, strict=True)]
                if (longest := max([longest, *sizes])) > label_limit:
                    raise InputError(
                        f"{self.path}, row {batch.rows[sizes.index(longest)].line}: the label has "
                        f"{longest:,} bytes, and the limit is {label_limit:,}. `psi prepare "
                        f"--label-bytes` sets it, up to {MAX_LABEL_BYTES:,}."
                    )
                digests.append(_digest(keys, labels))
                rows, keyed = rows + len(keys), keyed + len(keys) - keys.count(b"")
                width = len(batch.key_columns)
        if rows > keyed:
            notes.append(f"{self.path}: {rows - keyed:,} rows have no key, and were skipped.")
        return _Survey(self, digests, keyed, longest, width)


def _digest(keys: list[bytes], labels: list[bytes]) -> str:
    sizes = np.array(list(map(len, keys + labels)), "<u4").tobytes()
    return hashlib.sha256(sizes + b"".join(keys + labels)).hexdigest()


@dataclass(frozen=True)
class _Survey:
    source: _Input
    #: Of each batch's keys and labels.
    digests: list[str]
    rows: int
    longest_label: int
    width: int


def _hash_rows(
    p: Parameters, key: int, keys: list[bytes], labels: list[bytes], lines: list[int]
) -> list[bytes]:
    """A batch's entries, with the rows that they came from, as a container for each partition."""
    outputs = oprf_outputs(p.oprf, key, keys, announce=False)
    entries, numbers = sealed_entries(outputs, labels, p.label_bytes), np.array(lines, "<u8")
    return [
        Writer(_PIECE)
        .put_bytes("entries", entries_to_bytes(entries.take(members)))
        .put_bytes("lines", numbers[members].tobytes())
        .to_bytes()
        for members in hashing.members(outputs, p.partitions)
    ]


def _hash_file(
    draft: Draft, database: Database, kind: str, survey: _Survey, workers: Workers
) -> None:
    names = [f"{kind}-{number}" for number in range(len(survey.digests))]
    missing = [name for name in names if not draft.has_batch(name)]

    def tasks() -> Iterator[tuple[object, ...]]:
        batches = zip_longest(names, survey.digests, survey.source.batches([]))
        for name, digest, found in batches:
            if found is None or _digest(*found[1:]) != digest:
                raise InputError(f"{survey.source.path} changed while it was being read.")
            if not draft.has_batch(name):
                batch, keys, labels = found
                columns = keys, labels, [row.line for row in batch.rows]
                yield (
                    database.parameters,
                    database._key,
                    *(list(compress(x, keys)) for x in columns),
                )

    with progress.task(f"Hashing {survey.source.path}", len(missing)) as advance:
        for name, pieces in zip(
            missing, workers.map(_hash_rows, tasks() if missing else ()), strict=True
        ):
            draft.put_batch(name, pieces)
            advance(1)


def _identities(entries: Entries) -> Array:
    return np.ascontiguousarray(entries.outputs[:, :24]).view("V24")[:, 0]


def _joined(pieces: Sequence[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*pieces, strict=True)))


def _gather(draft: Draft, p: Parameters, kind: str, survey: _Survey, partition: int) -> Entries:
    """A file's distinct entries in one partition."""
    names, source = (f"{kind}-{n}" for n in range(len(survey.digests))), str(draft.folder)
    readers = [Reader(draft.piece(name, partition), _PIECE, source=source) for name in names]
    entries = _joined([entries_from_bytes(p, x.get_bytes("entries"), source) for x in readers])
    _, first, same = np.unique(_identities(entries), return_index=True, return_inverse=True)
    if (differs := (entries.labels != entries.labels[first[same]]).any(axis=1)).any():
        lines = np.frombuffer(b"".join(x.get_bytes("lines") for x in readers), "<u8")
        rows = lines[first[same[differs.argmax()]]], lines[differs.argmax()]
        raise InputError(
            f"{survey.source.path}: rows {rows[0]} and {rows[1]} have one key and two labels."
        )
    return entries.take(first)


def _tabulate(p: Parameters, entries: Entries) -> tuple[int, list[bytes]]:
    """A partition's item count and files."""
    plaintexts = (encoder.encode(p.encryption, slots) for slots in table.polynomials(p, entries))
    return len(entries.outputs), [
        entries_to_bytes(entries),
        *(bundle_to_bytes(p, x) for x in plaintexts),
    ]


def _build(draft: Draft, base: Database, surveys: dict[str, _Survey], workers: Workers) -> Database:
    """`base`, less the items of the file "remove", with those of "add". It may be empty."""
    identity: list[object] = [base.parameters._fingerprint, asdict(base._keying), base._partitions]
    identity += [(kind, survey.digests) for kind, survey in surveys.items()]
    job = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    base, p = replace(base, _key=draft.resume(job, base._key)), base.parameters
    for kind, survey in surveys.items():
        _hash_file(draft, base, kind, survey, workers)
    made: dict[int, Partition] = {}
    started: deque[int] = deque()

    def tasks() -> Iterator[tuple[Parameters, Entries]]:
        for number in range(p.partitions):
            changes = {kind: _gather(draft, p, kind, s, number) for kind, s in surveys.items()}
            pieces = [changes["add"]] if "add" in changes else []
            if finished := draft.finished(number):
                made[number] = finished
            elif base._partitions and not any(len(x.outputs) for x in changes.values()):
                made[number] = base._partitions[number]
            else:
                if base._partitions:
                    old = entries_from_bytes(p, *base._read(base._partitions[number].entries))
                    gone = _identities(_joined(list(changes.values())))
                    pieces.append(old.take(~np.isin(_identities(old), gone)))
                started.append(number)
                yield p, _checked(p, _joined(pieces))
                continue
            advance(1)

    with progress.task("Building partitions", p.partitions) as advance:
        for items, containers in workers.map(_tabulate, tasks()):
            number = started.popleft()
            made[number] = draft.finish(number, items, containers)
            advance(1)
    database = replace(base, _partitions=tuple(made[number] for number in range(p.partitions)))
    _require_room(p, database.items)
    draft.publish(database)
    return database


def _require_room(p: Parameters, items: int) -> None:
    if items > p.sender_size:
        raise InputError(
            f"The database has room for {p.sender_size:,} items, and these are more. Nothing was "
            "changed. Run `psi prepare` with a larger --capacity."
        )


def _checked(p: Parameters, entries: Entries) -> Entries:
    """A partition that is far too full would otherwise fail as a crowded bin."""
    if len(entries.outputs) > bounds.partition_size(p.sender_size, p.partitions, PARTITION_LOG2):
        _require_room(p, p.sender_size + 1)
    return entries


def prepare(
    source: files.PathLike,
    output: files.PathLike,
    *,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    ignore_case: bool = False,
    query_size: int | None = None,
    capacity: int | None = None,
    label_bytes: int | None = None,
    preset: str | None = None,
    partitions: int | None = None,
    mbps: float = 100,
    reading: ReadOptions | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    notes: list[str] | None = None,
) -> Database:
    """Make the folder `output` a database of the file's keys, and of any `label` column.

    The same call resumes one that was interrupted, and an earlier database stands until the new one
    is whole. `query_size` is the receiver's items in one query. `capacity` and `label_bytes` leave
    room for `update`. What the reader assumed about the file is added to `notes`.
    """
    if label_bytes is not None and label is None:
        raise InputError("Room for labels needs a label column.")
    if label == "":
        raise InputError("The label column's name is empty.")
    limit = MAX_LABEL_BYTES if label_bytes is None else label_bytes
    file = _Input(
        path=source,
        columns=column_names(column),
        reading=reading or ReadOptions(),
        ignore_case=ignore_case,
        label=label,
    )
    with Workers(threads, scheduler) as workers, Draft.claim(output) as draft:
        survey = file.survey(
            [] if notes is None else notes, integer("label_bytes", limit, 1, MAX_LABEL_BYTES)
        )
        p = stored_parameters(
            survey.rows,
            capacity,
            query_size,
            label_bytes=0 if label is None else label_bytes or max(1, survey.longest_label),
            preset=preset,
            partitions=partitions,
            mbps=mbps,
        )
        empty = Database(
            folder=Path(output),
            parameters=p,
            _keying=Keying(width=survey.width, ignore_case=ignore_case, label=label),
            columns=tuple(file.columns),
            _key=oprf.SUITES[p.oprf].derive_key(Stream.root().read(32)),
            _partitions=(),
        )
        return _build(draft, empty, {"add": survey}, workers)


def update(
    database: files.PathLike,
    *,
    add: files.PathLike | None = None,
    remove: files.PathLike | None = None,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    reading: ReadOptions | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    notes: list[str] | None = None,
) -> Database:
    """Remove one file's keys, and then add another's. A key that is there gets its new label.

    Only the new keys are hashed, and only the partitions that they fall in are built again. The
    key columns default to those of `prepare`.
    """
    if add is None and remove is None:
        raise InputError("Name a file of items to add, or one of items to remove.")
    Database.open(database)
    with Workers(threads, scheduler) as workers, Draft.claim(database) as draft:
        base, surveys = Database.open(database), {}
        require_order(base.columns, column_names(column), "the update")
        if label is not None and base._keying.label is None:
            raise InputError(f"{database} has no labels. `psi prepare --label` makes one that has.")
        for kind, path in (("remove", remove), ("add", add)):
            if path is not None:
                file = _Input(
                    path=path,
                    columns=column_names(column) or base.columns,
                    reading=reading or ReadOptions(),
                    ignore_case=base._keying.ignore_case,
                    label=(label or base._keying.label) if kind == "add" else None,
                )
                surveys[kind] = file.survey(
                    [] if notes is None else notes, base.parameters.label_bytes
                )
                base._keying.require_same(width := surveys[kind].width, False, str(path))
                base = replace(
                    base, _keying=replace(base._keying, width=base._keying.width or width)
                )
        return _build(draft, base, surveys, workers)
