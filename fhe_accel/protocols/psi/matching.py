"""A whole intersection in one call."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ... import progress as tasks
from ...errors import InputError, ParameterError
from ...schemes import bfv
from ...tables.cells import entries, to_text
from ...tables.table import column_places
from ...tables.values import Collection
from . import local, lut
from .inputs import column_names, label_bytes, label_text, labelled_keys
from .lut.matching import match_keys as match_by_lookup
from .planner import choose_parameters
from .report import Result, counts, distinct_keys

#: Each protocol, with its own options.
OPTIONS = {
    "apsi": ("partitions",),
    "ori": ("partitions",),
    "mt": ("partitions",),
    "trident": ("partitions", "differential", "paired"),
    "lut": ("item_bits", "single_hash"),
}


def _match_on_bfv(
    sender: Sequence[bytes],
    receiver: Sequence[bytes],
    labels: Sequence[bytes] | None,
    seed: int | None,
    **options: Any,
) -> Result:
    theirs = distinct_keys(receiver)
    ours: Any = distinct_keys(sender) if labels is None else labelled_keys(sender, labels)
    longest = 0 if labels is None else max([1, *map(len, ours.values())])
    parameters = choose_parameters(len(ours), len(theirs), label_bytes=longest, **options)
    for loss in parameters.losses:
        warnings.warn(loss, stacklevel=4)
    exchange = local.run(ours, theirs, parameters, seed=seed)
    return exchange.result(receiver, parameters, **counts("sender", sender, len(ours)))


def match_keys(
    sender: Sequence[bytes],
    receiver: Sequence[bytes],
    *,
    labels: Sequence[bytes] | None = None,
    protocol: str = "apsi",
    preset: Any = None,
    seed: int | None = None,
    allow_insecure: bool = False,
    **options: Any,
) -> Result:
    """The positions of the receiver's keys that the sender has too. Empty keys are skipped."""
    if protocol not in OPTIONS:
        raise ParameterError(
            f"There is no protocol {protocol!r}. Choose from {', '.join(OPTIONS)}."
        )
    if unknown := [name for name in options if name not in OPTIONS[protocol]]:
        raise ParameterError(f"The protocol {protocol} has no option {unknown[0]}.")
    options |= {"seed": seed, "allow_insecure": allow_insecure}
    if protocol != "lut":
        return _match_on_bfv(sender, receiver, labels, protocol=protocol, preset=preset, **options)
    if labels is not None:
        raise ParameterError("Only apsi and ori carry labels.")
    return match_by_lookup(sender, receiver, preset=preset, **options)


def _labels(sender: Any, label: str | None) -> list[Any] | None:
    if isinstance(sender, Mapping):
        return list(sender.values())
    if label is None:
        return None
    if not hasattr(sender, "columns"):
        raise InputError("label names a column of a data frame. Or give a dict of key to label.")
    header = list(getattr(sender, "column_names", sender.columns))
    (place,) = column_places([str(name) for name in header], [str(label)], "The sender")
    return entries(sender[header[place]])


def intersect(
    sender: Any,
    receiver: Any,
    *,
    column: str | Sequence[str] | None = None,
    label: str | None = None,
    ignore_case: bool = False,
    protocol: str = "apsi",
    preset: str | bfv.Parameters | lut.Encryption | None = None,
    seed: int | None = None,
    allow_insecure: bool = False,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Privately intersect two lists, arrays or data frames, on the active backend.

    Items are compared as trimmed, normalised text, so 7 matches "7" and not "007". `column` names
    the key of a data frame. The receiver also gets each match's label, as text or bytes, if the
    sender is a dict or `label` names one of its columns. `preset` fixes the encryption, which is
    otherwise chosen from the sizes. A `seed` makes the transcript repeatable, and so gives up
    privacy. docs/psi.md lists the protocols and their `options`.

    >>> intersect(["ada", "alan", "grace"], ["grace ", "edsger", "ada"]).matches
    ['grace ', 'ada']
    >>> intersect({"ada": 1815, "alan": 1912}, ["alan", "grace"]).labels
    ['1912']
    """
    names, values = column_names(column), _labels(sender, label)
    ours, theirs = (
        Collection(list(sender) if isinstance(sender, Mapping) else sender, names, "The sender"),
        Collection(receiver, names, "The receiver"),
    )
    if ours.width and theirs.width and ours.width != theirs.width:
        raise InputError(
            f"The sender's keys have {ours.width} cells, and the receiver's {theirs.width}."
        )
    is_text = values is not None and not all(isinstance(value, bytes) for value in values)
    if values is not None and is_text:
        values = [label_bytes(to_text(value), "The sender") for value in values]
    with tasks.bars(progress):
        result = match_keys(
            ours.keys(ignore_case),
            theirs.keys(ignore_case),
            labels=values,
            protocol=protocol,
            preset=preset,
            seed=seed,
            allow_insecure=allow_insecure,
            **options,
        )
    return result._in_terms_of(theirs, label_text if is_text else bytes)
