"""What the two parties send. Every message names the parameters that it was made under."""

import numpy as np

from ...container import Reader, Writer
from ...errors import MismatchError
from ...kernels import Array
from .parameters import Parameters

REQUEST = "PSI OPRF request"
RESPONSE = "PSI OPRF response"
KEYS = "PSI evaluation key"
QUERY = "PSI query"
REPLY = "PSI reply"


def writer(kind: str, parameters: Parameters, **fields: int) -> Writer:
    return Writer(kind, parameters=parameters.fingerprint, **fields)


def reader(kind: str, parameters: Parameters, message: bytes) -> Reader:
    opened = Reader(message, kind, source="The message")
    if opened.field("parameters", str) != parameters.fingerprint:
        raise MismatchError(f"This {kind} was made under other parameters.")
    return opened


def write_elements(kind: str, parameters: Parameters, elements: Array) -> bytes:
    message = writer(kind, parameters, count=len(elements))
    return message.put_bytes("elements", elements.tobytes()).to_bytes()


def read_elements(kind: str, parameters: Parameters, message: bytes) -> Array:
    opened = reader(kind, parameters, message)
    count = opened.integer("count", 0, parameters.receiver_size)
    return np.frombuffer(opened.get_bytes("elements", 32 * count), np.uint8).reshape(count, 32)
