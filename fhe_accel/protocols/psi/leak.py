"""What an honest-but-curious sender learns from Trident's differences. For synthetic data only.

The sender sees each table less the first, so the first is a pad that is used many times. Each of
its own items x in a row guesses that pad as x less the difference. A wrong guess is random, and the
items that the receiver has too all make the same right one. So two equal guesses give the pad away,
and with it that row of every table.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ...kernels import Array
from . import hashing, messages
from .parameters import Parameters
from .sender import Sender, oprf_outputs
from .trident import read_table


def visible_differences(p: Parameters, queries: Iterable[bytes]) -> tuple[Array, Array]:
    """Each `[partition, row, slice]` table less a table that the sender cannot see, and which.

    A table that is only encrypted is its own pad, so nothing is known of it but the difference 0.
    """
    shape = 2 * p._groups if p.paired else p._groups, p.bundles, p.encryption.degree
    differences, pads = np.zeros(shape, np.int64), np.arange(shape[0])
    for message in queries:
        query = messages.reader(messages.QUERY, p, message)
        group, bundle = divmod(query.integer("number", 0, p.queries - 1), p.bundles)
        partition = 2 * group if p.paired else group
        if query.has("shift"):
            differences[partition, bundle], pads[partition] = read_table(query, "shift", p)[0], 0
        if query.has("delta"):
            delta = read_table(query, "delta", p)[0]
            differences[partition + 1, bundle] = differences[partition, bundle] + delta
            pads[partition + 1] = pads[partition]
    used = differences[..., : p._bundle_rows * p._row_slots]
    return used.reshape(shape[0], p.rows, p._row_slots), pads


def identified_items(
    sender: Sender, items: Sequence[bytes], queries: Iterable[bytes]
) -> set[bytes]:
    """Those of the sender's `items` that the receiver's queries show to be in the receiver's set.

    It uses only what the sender has: its items, its OPRF key and the messages that it was sent.
    """
    p = sender.parameters
    differences, pads = visible_differences(p, queries)
    t, outputs = p.encryption.plain_modulus, oprf_outputs(p.oprf, sender._key, items)
    partitions = hashing.partitions_of(outputs, p.partitions)[:, np.newaxis]
    rows = hashing.rows_of(outputs, p.rows, p.partitions)
    slices = hashing.slices_of(outputs, p._row_slots, t)[:, np.newaxis]
    guesses = (slices - differences[partitions, rows]) % t
    places = np.stack(np.broadcast_arrays(pads[partitions], rows), axis=-1)
    votes = np.concatenate([places, guesses], axis=-1).reshape(rows.size, -1)
    _, ballots, counts = np.unique(votes, axis=0, return_inverse=True, return_counts=True)
    agreed = (counts[ballots] > 1).reshape(rows.shape).any(axis=1)
    return {items[item] for item in np.flatnonzero(agreed).tolist()}
