"""Permutation-based hashing (Eq. 11): x = x_H || x_L goes to bin H_i(x_H) XOR x_L.

The bin and the index (i, x_H) together fix x, so equal indices in a bin mean equal items. Without
the function's number i they would not.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from ....errors import InputError, ProtocolError
from ....kernels import Array
from ....ring.sampling import Stream
from ....ring.values import first_outside, integer_array
from ..hashing import EMPTY, cuckoo_table
from .parameters import Parameters

SALT_BYTES = 16
_ATTEMPTS = 64


def checked_items(items: Iterable[int], parameters: Parameters, party: str) -> Array:
    """The distinct items, in rising order."""
    values = integer_array(list(items), f"The {party}'s items")
    if values.ndim != 1:
        raise InputError(f"The {party}'s items must be a flat list of integers.")
    if outside := first_outside(values, 0, (1 << parameters.item_bits) - 1):
        raise InputError(
            f"The {party}'s item {outside[1]} is no unsigned integer of {parameters.item_bits} "
            "bits. Raise item_bits (--item-bits), or use the default protocol."
        )
    return np.unique(values.astype(np.int64))


def places(items: Array, parameters: Parameters, salt: bytes) -> tuple[Array, Array]:
    """Each item's bins and its index in each, both `[item, hash function]`."""
    highs = items >> parameters.bin_bits
    distinct, inverse = np.unique(highs, return_inverse=True)
    digests = b"".join(
        hashlib.blake2s(high.to_bytes(8, "little"), key=salt).digest() for high in distinct.tolist()
    )
    hashes = np.frombuffer(digests, "<u4").reshape(-1, 8)[inverse, : parameters._hashes]
    bins = (hashes ^ items[:, np.newaxis]) % parameters.bins
    return bins, np.arange(parameters._hashes) << parameters._high_bits | highs[:, np.newaxis]


def place(items: Array, parameters: Parameters, stream: Stream) -> tuple[bytes, Array, Array]:
    """A salt under which every item has a bin, the item in each bin or EMPTY, and its index."""
    for attempt in range(1 if parameters.single_hash else _ATTEMPTS):
        salt = stream.derive(attempt).read(SALT_BYTES)
        bins, indices = places(items, parameters, salt)
        try:
            owners = cuckoo_table(bins, parameters.bins)
        except ProtocolError:
            continue
        full = np.flatnonzero(owners != EMPTY)
        functions = (bins[owners[full]] == full[:, np.newaxis]).argmax(axis=1)
        held, asked = (
            np.full(parameters.bins, EMPTY),
            np.full(parameters.bins, parameters._empty_index),
        )
        held[full], asked[full] = items[owners[full]], indices[owners[full], functions]
        return salt, held, asked
    cause = "collide under the single hash" if parameters.single_hash else "have no placement"
    remedy = "Use cuckoo hashing, or run again" if parameters.single_hash else "Use more bins"
    raise ProtocolError(
        f"The receiver's {len(items):,} items {cause} in {parameters.bins:,} bins. "
        f"No item was dropped. {remedy}."
    )
