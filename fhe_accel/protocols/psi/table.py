"""From a partition's OPRF outputs to the sender's polynomials, one for each slot and part."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ... import kernels
from ...errors import ProtocolError
from ...kernels import Array
from . import hashing
from .hashing import EMPTY
from .parameters import Parameters


class Entries(NamedTuple):
    """The sender's items as `[item, 64]` OPRF outputs, and `[item, byte]` sealed labels."""

    outputs: Array
    labels: Array

    def take(self, items: Array) -> "Entries":
        return Entries(self.outputs[items], self.labels[items])

    def partitions(self, count: int) -> Iterator["Entries"]:
        return map(self.take, hashing.members(self.outputs, count))


def _kept_apart(p: Parameters, bins: Array, nodes: Array) -> Array:
    """`[row, part, place]` items, such that no two in one part have the same node in any slot."""
    parts: list[Array] = []
    while len(parts) < p.parts or (bins != EMPTY).any():
        if len(parts) == p._most_parts:
            raise ProtocolError(
                f"A bin of the sender needs more than {p._most_parts} parts. No item was dropped: "
                "run again, with another seed if one was given."
            )
        head = bins[:, : p.roots]
        order = np.argsort(nodes[head], axis=1, kind="stable")
        ordered, repeats = np.take_along_axis(nodes[head], order, 1), np.zeros(order.shape, bool)
        np.put_along_axis(repeats, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], axis=1)
        waits = repeats.any(axis=2)
        parts.append(np.where(waits, EMPTY, head))
        bins = np.concatenate([np.where(waits, head, EMPTY), bins[:, p.roots :]], axis=1)
        bins = np.take_along_axis(bins, np.argsort(bins == EMPTY, axis=1, kind="stable"), 1)
    return np.stack(parts, axis=1)


def _in_slots(p: Parameters, values: Array, items: Array) -> Array:
    """`[item, ..., row slot]` values of `[row, part, place]` items, as `[part, ..., place, slot]`.

    EMPTY indexes the last value, which also fills the slots that no row uses.
    """
    placed = np.moveaxis(values[items.transpose(1, 2, 0)], (1, 2), (-3, -2))
    slots = np.full((*placed.shape[:-2], p.encryption.degree), values[-1].flat[0], np.uint32)
    slots[..., : p._bundle_rows * p._row_slots] = placed.reshape(*placed.shape[:-2], -1)
    return slots


def _payloads(p: Parameters, entries: Entries, slices: Array) -> Array:
    """`[item, polynomial, row slot]`: what each polynomial but the first gives at an item."""
    if p.protocol == "mt":
        return slices[:, 1:, np.newaxis]
    spare = 2 * (p.polynomials - 1) * p.slices - entries.labels.shape[1]
    words = np.pad(entries.labels, ((0, 1), (0, spare))).view("<u2")
    return words.reshape(len(slices), -1, p.slices)


def nodes(p: Parameters, entries: Entries) -> Iterator[tuple[Array, Array | None]]:
    """For each bundle: the `[part, place, slot]` values of its items, and their payloads if any.

    A place with no item has the value t - 1, which no slice has.
    """
    # An item's part follows its place in this order, and the receiver sees which part matched.
    entries = entries.take(np.argsort(entries.outputs[:, 56:].view("<u8")[:, 0]))
    t, choices = p.encryption.plain_modulus, hashing.rows_of(entries.outputs, p.rows, p.partitions)
    padding = np.full((1, p.slices), t - 1, np.uint32)
    slices = np.concatenate([hashing.slices_of(entries.outputs, p.slices, t), padding])
    values, payloads = slices[:, : p._row_slots], None
    if p.polynomials > 1:
        payloads = _payloads(p, entries, slices)
    for bins in np.split(hashing.bins(choices, p.rows, p.parts * p._part_items), p.bundles):
        if payloads is None:
            yield _in_slots(p, values, bins.reshape(len(bins), p.parts, -1)), None
        else:
            items = _kept_apart(p, bins, values)
            yield _in_slots(p, values, items), _in_slots(p, payloads, items)


def polynomials(p: Parameters, entries: Entries) -> Iterator[Array]:
    """For each bundle, `[part x polynomial, coefficient, slot]`, lowest coefficient first.

    A part's first polynomial vanishes on its items, and the others give their payloads there.
    """
    basis, degree = p.encryption._plain_basis, p.encryption.degree
    for roots, payloads in nodes(p, entries):
        roots = roots[..., np.newaxis, :]
        if payloads is None:
            yield kernels.from_roots(basis, roots)[..., 0, :]
            continue
        leading = np.zeros((p.polynomials, 1, 1, degree), basis.dtype)
        leading[0] = 1
        values = np.pad(payloads, ((0, 0), (1, 0), (0, 0), (0, 0)))[..., np.newaxis, :]
        parts = zip(roots, values, strict=True)
        yield np.concatenate([kernels.interpolate(basis, *part, leading) for part in parts])[
            ..., 0, :
        ]
