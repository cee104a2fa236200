"""The party with the larger set, who learns only the size of the other."""

import os
from collections.abc import Iterable

import numpy as np

from ... import progress
from ...errors import InputError, ProtocolError
from ...kernels import Array
from ...ring.sampling import Stream
from ...schemes import oprf, rlwe
from . import evaluation, hashing, messages
from .parameters import Parameters


def _check_memory(parameters: Parameters) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if parameters.table_bytes > 0.8 * memory:
        raise InputError(
            "These sets are too large: the sender's table needs "
            f"{parameters.table_bytes / 1e9:.1f} GB, "
            f"and this machine has {memory / 1e9:.1f} GB. Split a set, or use a smaller preset."
        )


class Sender:
    """Prepares its table when it is made, and then answers a receiver's messages."""

    def __init__(
        self, items: Iterable[bytes], parameters: Parameters, *, seed: int | None = None
    ) -> None:
        self.parameters = parameters
        distinct = hashing.distinct_items(items, parameters.sender_size, "sender")
        _check_memory(parameters)
        self._key = oprf.derive_key(Stream.root(seed).derive("psi sender", "key").read(32))
        self._relinearisation: rlwe.Seeded | None = None
        outputs = np.empty((len(distinct), 64), np.uint8)
        for batch in messages.batches("Hashing the sender's items", len(distinct)):
            outputs[batch] = oprf.evaluate(self._key, hashing.oprf_inputs(distinct[batch]))
        # An item's part follows its place in this order, and the receiver sees which part matched.
        self._bundles = self._prepare(outputs[np.argsort(outputs[:, 56:].view("<u8")[:, 0])])

    def _prepare(self, outputs: Array) -> list[evaluation.Polynomials]:
        p = self.parameters
        t, degree = p.encryption.plain_modulus, p.encryption.degree
        table = hashing.bins(hashing.rows_of(outputs, p.rows), p.rows, p.parts * p.roots)
        # EMPTY indexes this last entry, whose value no item's slice has.
        padding = np.full((1, p.slices), t - 1, np.uint32)
        values = np.concatenate([hashing.slices_of(outputs, p.slices, t), padding])
        bundles = []
        with progress.task("Preparing the sender's table", p.bundles) as advance:
            for rows in table.reshape(p.bundles, p.bundle_rows, -1):
                roots = np.full((p.parts * p.roots, degree), t - 1, np.uint32)
                roots[:, : p.bundle_rows * p.slices] = values[rows.T].reshape(len(roots), -1)
                bundles.append(evaluation.prepare(p, roots.reshape(p.parts, p.roots, degree)))
                advance(1)
        return bundles

    def offer(self) -> bytes:
        """The public parameters, which start a `Receiver`."""
        return self.parameters.to_bytes()

    def respond(self, request: bytes) -> bytes:
        """Answer the OPRF request."""
        p = self.parameters
        blinded = messages.read_elements(messages.reader(messages.REQUEST, p, request), p)
        evaluated = np.empty_like(blinded)
        for batch in messages.batches("Answering the OPRF", len(blinded)):
            evaluated[batch] = oprf.blind_evaluate(self._key, blinded[batch])
        response = messages.writer(messages.RESPONSE, p, request=messages.digest(request))
        return messages.write_elements(response, evaluated)

    def accept_keys(self, message: bytes) -> None:
        """Take the evaluation key for the queries that follow."""
        reader = messages.reader(messages.KEYS, self.parameters, message)
        if self.parameters.multiplies:
            lattice = self.parameters.encryption.lattice
            self._relinearisation = rlwe.read_switching_key(reader, "relinearisation", lattice)

    def reply(self, query: bytes) -> bytes:
        """Answer the query for one bundle."""
        p, lattice = self.parameters, self.parameters.encryption.lattice
        reader = messages.reader(messages.QUERY, p, query)
        if p.multiplies and self._relinearisation is None:
            raise ProtocolError("A query came before the receiver's evaluation key.")
        bundle = reader.integer("bundle", 0, p.bundles - 1)
        powers = rlwe.Seeded.read(
            reader, "powers", lattice.basis, (len(p.sources),), lattice.degree
        )
        evaluator = evaluation.Evaluator(p, self._relinearisation, powers.parts)
        values = evaluator.evaluate(self._bundles[bundle])
        reply = messages.writer(messages.REPLY, p, bundle=bundle)
        return reply.put_residues("values", p.encryption.moduli[: p.reply_limbs], values).to_bytes()
