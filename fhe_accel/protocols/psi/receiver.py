"""The party who learns the intersection."""

from collections.abc import Iterable, Iterator

import numpy as np

from ... import kernels
from ...errors import ProtocolError
from ...kernels import Array
from ...ring.sampling import Stream
from ...schemes import oprf, rlwe
from ...schemes.bfv import encoder
from . import hashing, messages
from .parameters import Parameters


class Receiver:
    """One run: `request`, `keys`, then `read` a reply to each of the `queries`, then `matches`."""

    def __init__(
        self,
        items: Iterable[bytes],
        offer: bytes,
        *,
        seed: int | None = None,
        allow_insecure: bool = False,
    ) -> None:
        self.parameters = Parameters.from_bytes(offer, allow_insecure=allow_insecure)
        self._items = hashing.distinct_items(items, self.parameters.receiver_size, "receiver")
        self._inputs = hashing.oprf_inputs(self._items)
        self._stream = Stream.root(seed).derive("psi receiver")
        self._blinds = oprf.random_blinds(self._stream.derive("blinds"), len(self._items))
        lattice = self.parameters.encryption.lattice
        self._secret = rlwe.Secret(
            lattice, self._stream.derive("secret").ternary((lattice.degree,))
        )
        self._request: str | None = None
        self._table: Array | None = None
        self._hits: dict[int, Array] = {}

    def request(self) -> bytes:
        """The blinded items."""
        blinded = np.empty((len(self._items), 32), np.uint8)
        for batch in messages.batches("Blinding the receiver's items", len(self._items)):
            blinded[batch] = oprf.blind(self._inputs[batch], self._blinds[batch])
        request = messages.write_elements(
            messages.writer(messages.REQUEST, self.parameters), blinded
        )
        self._request = messages.digest(request)
        return request

    def keys(self) -> bytes:
        """The evaluation key, if the sender needs one."""
        message = messages.writer(messages.KEYS, self.parameters)
        if self.parameters.multiplies:
            key = self._secret.relinearisation_key(self._stream.derive("relinearisation"))
            key.write(message, "relinearisation")
        return message.to_bytes()

    def queries(self, response: bytes) -> Iterator[bytes]:
        """From the sender's OPRF response, one query for each bundle."""
        p = self.parameters
        if self._table is not None:
            # A second table under the same masks would reveal the difference of the two.
            raise ProtocolError(
                "This receiver has made its queries. Make a new one for another run."
            )
        reader = messages.reader(messages.RESPONSE, p, response)
        evaluated = messages.read_elements(reader, p)
        if reader.field("request", str) != self._request or len(evaluated) != len(self._items):
            raise ProtocolError("This OPRF response answers another request.")
        outputs = np.empty((len(evaluated), 64), np.uint8)
        for batch in messages.batches("Unblinding the receiver's items", len(self._items)):
            outputs[batch] = oprf.finalize(
                self._inputs[batch], self._blinds[batch], evaluated[batch]
            )
        self._table = hashing.cuckoo_table(hashing.rows_of(outputs, p.rows), p.rows)
        # EMPTY indexes this last entry. What comes back for such rows is ignored.
        filler = np.zeros((1, p.slices), np.uint32)
        values = np.concatenate(
            [hashing.slices_of(outputs, p.slices, p.encryption.plain_modulus), filler]
        )
        bundles = values[self._table].reshape(p.bundles, -1)
        return (self._query(number, slots) for number, slots in enumerate(bundles))

    def _query(self, bundle: int, values: Array) -> bytes:
        p, scheme = self.parameters, self.parameters.encryption
        powers = {1: encoder.fill_slots(scheme, values)[np.newaxis]}

        def power(exponent: int) -> Array:
            if exponent not in powers:
                low, high = power(exponent // 2), power(exponent - exponent // 2)
                powers[exponent] = kernels.multiply(scheme.plain_basis, low, high)
            return powers[exponent]

        plaintexts = encoder.encode(scheme, np.concatenate([power(e) for e in p.sources]))
        basis = scheme.lattice.basis
        phases = encoder.to_phase(scheme, basis, plaintexts)
        encrypted = self._secret.encrypt(basis, phases, self._stream.derive("query", bundle))
        return encrypted.write(
            messages.writer(messages.QUERY, p, bundle=bundle), "powers"
        ).to_bytes()

    def read(self, reply: bytes) -> None:
        """Decrypt one reply. A row matches if all of its slices vanish in one part."""
        p, scheme = self.parameters, self.parameters.encryption
        reader = messages.reader(messages.REPLY, p, reply)
        bundle = reader.integer("bundle", 0, p.bundles - 1)
        basis = scheme.lattice.basis[: p.reply_limbs]
        values = reader.get_residues("values", basis.moduli, (p.parts, 2), scheme.degree)
        phases = self._secret.phase(kernels.ntt(basis, values))
        slots = encoder.decode(scheme, encoder.from_phase(scheme, phases))
        rows = slots[:, : p.bundle_rows * p.slices].reshape(p.parts, p.bundle_rows, p.slices)
        self._hits[bundle] = (rows == 0).all(axis=2).any(axis=0)

    def matches(self) -> list[bytes]:
        """The distinct items that the sender has too, in the receiver's order."""
        bundles = self.parameters.bundles
        if self._table is None or len(self._hits) < bundles:
            raise ProtocolError(f"Only {len(self._hits)} of {bundles} replies have been read.")
        found = self._table[np.concatenate([self._hits[bundle] for bundle in range(bundles)])]
        return [self._items[item] for item in np.sort(found[found != hashing.EMPTY])]
