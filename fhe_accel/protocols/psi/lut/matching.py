"""A whole intersection in one call, with every message between the parties counted."""

import hashlib
import re
import time
from collections.abc import Iterable, Sequence

from .... import progress
from ....errors import InputError
from ..report import Exchange, Result, counts, distinct_keys
from . import estimate
from .hashing import checked_items
from .parameters import MAX_ITEM_BITS, Encryption, Parameters, choose_parameters
from .receiver import Receiver
from .sender import BINS_A_REPLY, Sender

#: Without leading zeros, since the default protocol does not match 7 with 007 either.
_DECIMAL = re.compile(rb"0|[1-9][0-9]{0,18}")


def _integers(keys: Sequence[bytes], party: str) -> dict[bytes, int]:
    """Each distinct key's value."""
    values = {}
    for key in distinct_keys(keys):
        if not _DECIMAL.fullmatch(key) or int(key) >> MAX_ITEM_BITS:
            raise InputError(
                f"The lookup protocol takes unsigned integers of up to {MAX_ITEM_BITS} bits, in "
                f"decimal with no leading zero, and the {party} has "
                f"{key[:60].decode(errors='replace')!r}. The default protocol takes any items."
            )
        values[key] = int(key)
    return values


def _exchange(
    ours: Iterable[int], theirs: Iterable[int], parameters: Parameters, seed: int | None
) -> Exchange:
    started = time.perf_counter()
    sender = Sender(ours, parameters, seed=seed)
    prepared = time.perf_counter()
    receiver = Receiver(theirs, parameters, seed=seed)
    keys, query = receiver.keys(), receiver.query()
    transcript, received = hashlib.sha256(keys + query), 0
    with progress.task("Looking up", -(-parameters.bins // BINS_A_REPLY)) as advance:
        for reply in sender.replies(keys, query):
            receiver.read(reply)
            transcript.update(reply)
            received += len(reply)
            advance(1)
    return Exchange(
        labels={b"%d" % item: b"" for item in receiver.matches()},
        bytes_to_sender=len(keys) + len(query),
        bytes_to_receiver=received,
        offline_seconds=prepared - started,
        online_seconds=time.perf_counter() - prepared,
        transcript_sha256=transcript.hexdigest(),
    )


def match_keys(
    sender: Sequence[bytes],
    receiver: Sequence[bytes],
    *,
    preset: str | Encryption | None = None,
    item_bits: int | None = None,
    single_hash: bool = False,
    seed: int | None = None,
    allow_insecure: bool = False,
) -> Result:
    """The positions of the receiver's keys that the sender has too. Empty keys are skipped.

    Keys are unsigned integers in decimal. `item_bits` defaults to the smallest width that holds
    them. `single_hash` is the paper's hashing, which refuses a collision.
    """
    ours, theirs = _integers(sender, "sender"), _integers(receiver, "receiver")
    if item_bits is None:
        item_bits = max([1, *ours.values(), *theirs.values()]).bit_length()
    parameters = choose_parameters(
        len(theirs),
        item_bits,
        preset=preset,
        single_hash=single_hash,
        allow_insecure=allow_insecure,
    )
    sent = checked_items(ours.values(), parameters, "sender")
    asked = checked_items(theirs.values(), parameters, "receiver")
    with progress.task(estimate.announcement(parameters)):
        exchange = _exchange(sent, asked, parameters, seed)
    figures = counts("sender", sender, len(ours))
    return exchange.result(receiver, parameters, leakage_log2=parameters.leakage_log2, **figures)
