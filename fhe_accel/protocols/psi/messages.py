"""What the two parties send. Every message names the parameters that it was made under."""

import hashlib
from collections.abc import Iterator

import numpy as np

from ... import progress
from ...container import Reader, Writer
from ...errors import MismatchError
from ...kernels import Array
from ...schemes.oprf import SUITES
from .parameters import Parameters

REQUEST = "PSI OPRF request"
RESPONSE = "PSI OPRF response"
KEYS = "PSI evaluation key"
QUERY = "PSI query"
REPLY = "PSI reply"
#: The OPRF works on this many items at a time, so that it shows progress and sees Ctrl-C.
OPRF_BATCH = 4096


def writer(kind: str, parameters: Parameters, **fields: int | str) -> Writer:
    return Writer(kind, parameters=parameters._fingerprint, **fields)


def reader(kind: str, parameters: Parameters, message: bytes) -> Reader:
    opened = Reader(message, kind, source="The message")
    if opened.field("parameters", str) != parameters._fingerprint:
        raise MismatchError(f"This {kind} was made under other parameters.")
    return opened


def digest(message: bytes) -> str:
    return hashlib.sha256(message).hexdigest()[:16]


def write_elements(message: Writer, elements: Array) -> bytes:
    message.fields["count"] = len(elements)
    return message.put_bytes("elements", elements.tobytes()).to_bytes()


def read_elements(message: Reader, parameters: Parameters) -> Array:
    count = message.integer("count", 0, parameters.receiver_size)
    size = SUITES[parameters.oprf].ELEMENT_BYTES
    return np.frombuffer(message.get_bytes("elements", size * count), np.uint8).reshape(count, size)


def batches(description: str, count: int) -> Iterator[slice]:
    return progress.slices(description, count, OPRF_BATCH)
