"""Trident-PSI (Zhang et al., Figure 4). It does not protect the receiver: see `leak`.

The receiver encrypts one partition's table. For every other it sends, in the clear, how that table
differs, and the sender shifts its polynomials to match. Two partitions share each polynomial.
"""

from collections.abc import Iterable

import numpy as np

from ... import kernels
from ...container import Reader, Writer
from ...errors import ProtocolError
from ...kernels import Array, Basis
from ...schemes.bfv import encoder
from . import messages, receiver, sender, table
from .evaluation import Evaluator, lift
from .hashing import EMPTY
from .parameters import Parameters
from .stages import stage
from .table import Entries

__all__ = ["Receiver", "Sender"]

#: The bits of a paired polynomial's value: the item of the first partition, and of the second.
FIRST, SECOND = 1, 2


def read_table(query: Reader, name: str, p: Parameters) -> Array:
    """A `[1, slot]` difference of two tables: "shift" (the paper's Diff), or "delta"."""
    return query.get_residues(name, [p.encryption.plain_modulus], (), p.encryption.degree)


def labelled_nodes(basis: Basis, first: Array, second: Array, delta: Array) -> tuple[Array, Array]:
    """The union of `first` and `second` - `delta` in each slot, and which of them has each node.

    Both are `[place, slot]`, padded with t - 1. Places left over repeat a value that is no node.
    """
    t = basis.product
    moved = kernels.subtract(basis, second[:, np.newaxis], delta)[:, 0]
    nothing = np.uint32(4 * t)
    keys = np.concatenate(
        [
            np.where(first == t - 1, nothing, 4 * first + FIRST),
            np.where(second == t - 1, nothing, 4 * moved + SECOND),
        ]
    )
    keys.sort(axis=0)
    keys[1:][keys[1:] == keys[:-1]] = nothing
    keys.sort(axis=0)
    shared = (keys[1:] >> 2 == keys[:-1] >> 2) & (keys[1:] != nothing)
    keys[:-1][shared] |= SECOND
    keys[1:][shared] = nothing
    taken = np.zeros((len(keys) + 1, keys.shape[1]), bool)
    np.put_along_axis(taken, np.minimum(keys >> 2, len(keys)), True, axis=0)
    return np.where(keys == nothing, taken.argmin(axis=0).astype(keys.dtype), keys >> 2), keys & 3


class Sender(sender.Sender):
    """As `psi.Sender`, for parameters whose protocol is "trident"."""

    _is_trident = True

    def __init__(
        self, items: Iterable[bytes], parameters: Parameters, *, seed: int | None = None
    ) -> None:
        #: For each partition and bundle: its nodes if partitions are paired, else its polynomials.
        self._tables: list[list[Array]] = []
        self._first: tuple[int, Evaluator] | None = None
        self._replies = 0
        super().__init__(items, parameters, seed=seed)
        if parameters.paired and parameters.partitions % 2:
            padding = parameters.encryption.plain_modulus - 1
            self._tables.append([np.full_like(nodes, padding) for nodes in self._tables[0]])

    def _prepare(self, partition: Entries) -> None:
        p = self.parameters
        with stage("tables"):
            if p.paired:
                self._tables.append([nodes for nodes, _ in table.nodes(p, partition)])
            else:
                self._tables.append(list(table.polynomials(p, partition)))

    def _paired(self, group: int, bundle: int, delta: Array) -> Array:
        """Trident initialisation. The paper stores it for every delta, which would take petabytes.

        A random multiple of the vanishing polynomial makes the value at any other point uniform.
        """
        basis, polynomials = self.parameters.encryption._plain_basis, []
        self._replies += 1
        tables = self._tables[2 * group][bundle], self._tables[2 * group + 1][bundle]
        for part, (first, second) in enumerate(zip(*tables, strict=True)):
            nodes, owners = labelled_nodes(basis, first, second, delta)
            stream = self._stream.derive("mask", self._replies, part)
            mask = stream.uniform(basis, (1, 1), delta.shape[-1])
            values = owners[np.newaxis, :, np.newaxis]
            polynomials.append(kernels.interpolate(basis, nodes[:, np.newaxis], values, mask))
        return np.concatenate(polynomials)[..., 0, :]

    def _evaluate(self, number: int, query: Reader) -> Array:
        p, (group, bundle) = self.parameters, divmod(number, self.parameters.bundles)
        is_shifted = p.differential and group > 0
        if not is_shifted:
            self._first = bundle, self._evaluator(query)
        if self._first is None or self._first[0] != bundle:
            raise ProtocolError("A difference came without the encrypted table that it refers to.")
        if p.paired:
            with stage("interpolation"):
                slots = self._paired(group, bundle, read_table(query, "delta", p))
        else:
            slots = self._tables[group][bundle]
        if is_shifted:
            with stage("shifting"):
                basis, shift = p.encryption._plain_basis, read_table(query, "shift", p)
                slots = kernels.taylor_shift(basis, slots[..., np.newaxis, :], shift)[..., 0, :]
        with stage("lifting"):
            plaintexts = encoder.encode(p.encryption, slots)
        return self._first[1].evaluate(lift(p, plaintexts))


class Receiver(receiver.Receiver):
    """As `psi.Receiver`, for parameters whose protocol is "trident"."""

    _is_trident = True

    def _items_of(self, partition: int, bundle: int) -> Array:
        """The last of an odd number of partitions has an empty partner."""
        if partition == len(self._tables):
            return np.full(self.parameters._bundle_rows, EMPTY)
        items: Array = self._tables[partition, bundle]
        return items

    def _slots(self, partition: int, bundle: int) -> Array:
        """The table omega, as `[1, slot]`. A constant in its empty rows would show the sender the
        first table at a glance, so they are random."""
        scheme, items = self.parameters.encryption, self._items_of(partition, bundle)
        stream = self._stream.derive("filler", partition, bundle)
        slots = stream.below(scheme.plain_modulus - 1, (1, scheme.degree)).astype(np.uint32)
        rows = slots[0, : self._slices[items].size].reshape(len(items), -1)
        rows[items != EMPTY] = self._slices[items[items != EMPTY]]
        return slots

    def _order(self) -> Iterable[int]:
        """Bundle by bundle, so that the sender holds one table's powers at a time."""
        p = self.parameters
        return (g * p.bundles + bundle for bundle in range(p.bundles) for g in range(p._groups))

    def _query(self, number: int) -> bytes:
        p, (group, bundle) = self.parameters, divmod(number, self.parameters.bundles)
        partition = 2 * group if p.paired else group
        query, own = (
            messages.writer(messages.QUERY, p, number=number),
            self._slots(partition, bundle),
        )
        if p.differential and group > 0:
            self._with_difference(query, "shift", own, self._slots(0, bundle))
        else:
            self._with_powers(query, own[0])
        if p.paired:
            self._with_difference(query, "delta", self._slots(partition + 1, bundle), own)
        return query.to_bytes()

    def _with_difference(self, query: Writer, name: str, a: Array, b: Array) -> None:
        basis = self.parameters.encryption._plain_basis
        query.put_residues(name, basis.moduli, kernels.subtract(basis, a, b))

    def _decode(self, number: int, values: Array) -> dict[int, bytes]:
        if not self.parameters.paired:
            return super()._decode(number, values)
        group, bundle = divmod(number, self.parameters.bundles)
        owners = np.where(values[:, 0] > FIRST | SECOND, 0, values[:, 0])
        hits = np.bitwise_or.reduce(np.bitwise_and.reduce(owners, axis=2), axis=0)
        first = self._items_of(2 * group, bundle)[hits & FIRST != 0]
        second = self._items_of(2 * group + 1, bundle)[hits & SECOND != 0]
        return {item: b"" for item in (*first.tolist(), *second.tolist()) if item != EMPTY}
