"""Ring encryption on the torus, and the two keys of a bootstrap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import kernels, progress
from ...container import Reader, Writer
from ...kernels import Array, Basis
from ...kernels.lwe import lwe_key_switch
from ...kernels.placeholder import has_values, placeholder
from ...kernels.torus import TORUS, programmable_bootstrap
from ...numbers import GOLDILOCKS
from ...ring.sampling import SEED_BYTES, Stream
from ...ring.values import small_to_residues
from ..rlwe import Seeded, rgsw
from ..rlwe.lwe import LweSecret, SeededLwe
from .parameters import Parameters

_FIELD = Basis((GOLDILOCKS,))
#: The key is made and expanded in pieces of so many RGSW ciphertexts.
_PIECE = 16


def times_small(x: Array, coefficients: Array) -> Array:
    """Torus polynomials times one with coefficients in -1, 0 and 1. The field holds it exactly."""
    small = kernels.ntt(_FIELD, small_to_residues(_FIELD, coefficients))
    lifted = kernels.ntt(_FIELD, kernels.convert(TORUS, _FIELD, x))
    product = kernels.intt(_FIELD, kernels.multiply(_FIELD, lifted, small))
    return kernels.convert(_FIELD, TORUS, product)


def encrypt_in_ring(parameters: Parameters, ring: Array, messages: Array, stream: Stream) -> Seeded:
    """RLWE ciphertexts, as coefficients, under the binary polynomial `ring`."""
    seed = stream.derive("mask").read(SEED_BYTES)
    errors = stream.derive("error").torus_errors(messages.shape, parameters.ring_noise_log2)
    masked = times_small(Seeded.masks(TORUS, seed, messages.shape), ring)
    return Seeded(
        TORUS, seed, kernels.subtract(TORUS, kernels.add(TORUS, messages, errors), masked)
    )


@dataclass(frozen=True, eq=False)
class BootstrappingKey:
    """The samples' secret s encrypted under the ring's secret z, and z under s."""

    parameters: Parameters
    pieces: tuple[Seeded, ...]
    switching: SeededLwe

    @classmethod
    def generate(
        cls, parameters: Parameters, secret: LweSecret, ring: Array, stream: Stream
    ) -> "BootstrappingKey":
        def piece(place: slice) -> Seeded:
            bits = secret.coefficients[place, np.newaxis]
            halves = [
                rgsw.weighted(layout.gadget, small_to_residues(TORUS, bits * polynomial))
                for polynomial in (np.eye(1, parameters.degree, dtype=np.int8), ring)
            ]
            messages = np.concatenate(halves, axis=-3)
            return encrypt_in_ring(parameters, ring, messages, stream.derive(place.start))

        layout = parameters._layout
        places = progress.slices("Making the bootstrapping key", parameters.dimension, _PIECE)
        switching = secret.switching_key(
            LweSecret(ring), layout.switching, 1, stream.derive("switch")
        )
        return cls(parameters, tuple(map(piece, places)), switching)

    @cached_property
    def keys(self) -> Array:
        """BKNTT: `[n, row, 2, 1 limb, N]`, transformed and pre-scaled."""
        parameters = self.parameters
        shape = (parameters.dimension, 2 * parameters.digits, 2, 1, parameters.degree)
        keys = (np.empty if has_values(self.pieces[0].body) else placeholder)(shape, np.uint64)
        places = progress.slices("Expanding the bootstrapping key", parameters.dimension, _PIECE)
        for place, piece in zip(places, self.pieces, strict=True):
            masks = Seeded.masks(TORUS, piece.seed, piece.body.shape)
            formed = parameters._layout.gadget.to_key_form(np.stack([piece.body, masks], axis=-3))
            if has_values(keys):
                keys[place] = formed
        keys.setflags(write=False)
        return keys

    @cached_property
    def switching_key(self) -> Array:
        """KSK: `[N, digit, 1 limb, 1 + n]`."""
        parameters = self.parameters
        key = self.switching.parts.reshape(parameters.degree, parameters.switching_digits, 1, -1)
        key.setflags(write=False)
        return key

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy expands its own arrays. Copied ones would be writeable, and so never be prepared.
        return BootstrappingKey, (self.parameters, self.pieces, replace(self.switching))

    def expanded(self) -> "BootstrappingKey":
        """Does now, on the active backend, what the first lookup would."""
        _ = self.keys, self.switching_key
        return self

    def switch(self, x: Array) -> Array:
        """From samples under z to samples under s."""
        key = self.switching_key[:, :, np.newaxis]
        return lwe_key_switch(self.parameters._layout.switching, x, key)

    def bootstrap(self, x: Array, test_vectors: Array) -> Array:
        layout = self.parameters._layout
        return programmable_bootstrap(layout, x, test_vectors, self.keys, self.switching_key)

    def write(self, writer: Writer) -> Writer:
        for number, piece in enumerate(self.pieces):
            piece.write(writer, f"bootstrapping{number}")
        return self.switching.write(writer, "switching")

    @classmethod
    def read(cls, reader: Reader, parameters: Parameters) -> "BootstrappingKey":
        dimension, degree, rows = parameters.dimension, parameters.degree, 2 * parameters.digits
        counts = [min(_PIECE, dimension - start) for start in range(0, dimension, _PIECE)]
        pieces = tuple(
            Seeded.read(reader, f"bootstrapping{number}", TORUS, (count, rows), degree)
            for number, count in enumerate(counts)
        )
        entries = degree * parameters.switching_digits
        return cls(
            parameters, pieces, SeededLwe.read(reader, "switching", TORUS, dimension, entries)
        )
