"""A whole intersection in one call."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ... import progress as tasks
from ...errors import InputError
from ...schemes import bfv
from ...tables.values import Collection
from . import local
from .parameters import Parameters
from .planner import choose_parameters


@dataclass(frozen=True, kw_only=True)
class Report:
    """The figures of one run (docs/psi.md). Items are distinct, and times are measured."""

    matches: int
    matching_rows: int
    sender_items: int
    sender_duplicates: int
    sender_skipped: int
    receiver_items: int
    receiver_duplicates: int
    receiver_skipped: int
    bytes_to_sender: int
    bytes_to_receiver: int
    offline_seconds: float
    online_seconds: float
    false_positive_log2: float
    error_log2: float
    transcript_sha256: str
    parameters: Parameters

    def as_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        parameters = {**self.parameters.encryption.fields(), **self.parameters.shape()}
        return {**asdict(self), "parameters": parameters}


@dataclass(frozen=True, kw_only=True)
class Result:
    #: The receiver's matching entries in input order, repeats included, in its kind of collection.
    matches: Any
    #: Their positions in the receiver's input.
    positions: list[int]
    report: Report


def match_keys(
    sender: Sequence[bytes],
    receiver: Sequence[bytes],
    *,
    preset: str | bfv.Parameters | None = None,
    seed: int | None = None,
) -> tuple[list[int], Report]:
    """The positions of the receiver's keys that the sender has too. Empty keys are skipped."""
    ours, theirs = (list(dict.fromkeys(filter(None, keys))) for keys in (sender, receiver))
    parameters = choose_parameters(len(ours), len(theirs), encryption=preset)
    exchange = local.run(ours, theirs, parameters, seed=seed)
    common = set(exchange.common)
    positions = [position for position, key in enumerate(receiver) if key in common]
    return positions, Report(
        matches=len(common),
        matching_rows=len(positions),
        sender_items=len(ours),
        sender_duplicates=len(sender) - sender.count(b"") - len(ours),
        sender_skipped=sender.count(b""),
        receiver_items=len(theirs),
        receiver_duplicates=len(receiver) - receiver.count(b"") - len(theirs),
        receiver_skipped=receiver.count(b""),
        bytes_to_sender=exchange.bytes_to_sender,
        bytes_to_receiver=exchange.bytes_to_receiver,
        offline_seconds=exchange.offline_seconds,
        online_seconds=exchange.online_seconds,
        false_positive_log2=parameters.false_positive_log2,
        error_log2=parameters.error_log2,
        transcript_sha256=exchange.transcript_sha256,
        parameters=parameters,
    )


def intersect(
    sender: Any,
    receiver: Any,
    *,
    column: str | Sequence[str] | None = None,
    ignore_case: bool = False,
    preset: str | bfv.Parameters | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> Result:
    """Privately intersect two lists, arrays or data frames, on the active backend.

    Items are compared as trimmed, normalised text, so 7 matches "7" and not "007". `column` names
    the key of a data frame. `preset` fixes the BFV parameters, which are otherwise chosen from the
    sizes. A `seed` makes the transcript repeatable, and so gives up privacy.

    >>> intersect(["ada", "alan", "grace"], ["grace ", "edsger", "ada"]).matches
    ['grace ', 'ada']
    """
    listed = column if isinstance(column, list | tuple) else [column]
    names = [str(name) for name in listed if name is not None]
    ours, theirs = (
        Collection(sender, names, "The sender"),
        Collection(receiver, names, "The receiver"),
    )
    if ours.width and theirs.width and ours.width != theirs.width:
        raise InputError(
            f"The sender's keys have {ours.width} cells, and the receiver's {theirs.width}."
        )
    with tasks.bars(progress):
        positions, report = match_keys(
            ours.keys(ignore_case), theirs.keys(ignore_case), preset=preset, seed=seed
        )
    return Result(matches=theirs.take(positions), positions=positions, report=report)
