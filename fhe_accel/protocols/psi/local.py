"""Both parties in one process, with every message between them counted."""

import hashlib
import time
from collections.abc import Sequence

from ... import progress
from . import trident
from .parameters import Parameters
from .receiver import Receiver
from .report import Exchange
from .sender import Items, Responder, Sender


class _Wire:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.sent = {"sender": 0, "receiver": 0}

    def to(self, party: str, message: bytes) -> bytes:
        self.sent[party] += len(message)
        self.digest.update(message)
        return message


def query(
    sender: Responder,
    items: Sequence[bytes],
    *,
    seed: int | None = None,
    offline_seconds: float = 0.0,
) -> Exchange:
    """The online phase: one new receiver against a prepared sender."""
    wire, started = _Wire(), time.perf_counter()
    p = sender.parameters
    allow_insecure = p.allow_insecure or p.encryption.allow_insecure
    offer = wire.to("receiver", sender.offer())
    make = trident.Receiver if p.protocol == "trident" else Receiver
    receiver = make(items, offer, seed=seed, allow_insecure=allow_insecure)
    response = wire.to("receiver", sender.respond(wire.to("sender", receiver.request())))
    sender.accept_keys(wire.to("sender", receiver.keys()))
    queries = receiver.queries(response)
    with progress.task("Querying", p.queries) as advance:
        for message in queries:
            receiver.read(wire.to("receiver", sender.reply(wire.to("sender", message))))
            advance(1)
    return Exchange(
        labels=receiver.labels(),
        bytes_to_sender=wire.sent["sender"],
        bytes_to_receiver=wire.sent["receiver"],
        offline_seconds=offline_seconds,
        online_seconds=time.perf_counter() - started,
        transcript_sha256=wire.digest.hexdigest(),
    )


def run(
    sender_items: Items,
    receiver_items: Sequence[bytes],
    parameters: Parameters,
    *,
    seed: int | None = None,
) -> Exchange:
    started = time.perf_counter()
    make = trident.Sender if parameters.protocol == "trident" else Sender
    sender = make(sender_items, parameters, seed=seed)
    return query(sender, receiver_items, seed=seed, offline_seconds=time.perf_counter() - started)
