"""The secret polynomial, and the switching keys that it makes. Everything is in NTT form."""

from dataclasses import dataclass, field

import numpy as np

from ... import kernels
from ...container import Reader, Writer
from ...kernels import Array, Basis, slots
from ...ring.sampling import SEED_BYTES, Stream
from .. import rlwe
from ..rlwe.keys import transform_small
from .parameters import Level


@dataclass(frozen=True, eq=False)
class Samples:
    """`[..., 2, limb, coefficient]` ciphertexts whose masks grew from a seed.

    Unlike `rlwe.Seeded` it holds each body only once, as bootstrapping keys fill gigabytes.
    """

    basis: Basis
    seed: bytes
    parts: Array = field(repr=False)

    def at(self, level: Level) -> Array:
        """The view of a switching key that serves one level."""
        return self.parts[level.key_digits, :, level.key_limbs]

    @property
    def seeded(self) -> rlwe.Seeded:
        return rlwe.Seeded(self.basis, self.seed, self.parts[..., 0, :, :])

    def write(self, writer: Writer, name: str) -> Writer:
        return self.seeded.write(writer, name)

    @classmethod
    def read(
        cls, reader: Reader, name: str, basis: Basis, batch: tuple[int, ...], degree: int
    ) -> "Samples":
        seeded = rlwe.Seeded.read(reader, name, basis, batch, degree)
        return cls(basis, seeded.seed, seeded.parts)


@dataclass(frozen=True, eq=False)
class Secret:
    """A small polynomial s, on every prime that it may meet."""

    basis: Basis
    values: Array = field(repr=False)

    def on(self, basis: Basis) -> Array:
        return slots.on_limbs(self.basis, basis, self.values)

    def squared(self) -> "Secret":
        return Secret(self.basis, kernels.multiply(self.basis, self.values, self.values))

    def permuted(self, exponent: int) -> "Secret":
        return Secret(self.basis, slots.permute(self.basis, self.values, exponent))

    def encrypt(self, basis: Basis, message: Array, stream: Stream) -> Samples:
        """(message + error - a s, a) for a uniform a."""
        seed = stream.derive("mask").read(SEED_BYTES)
        errors = stream.derive("error").errors((*message.shape[:-2], message.shape[-1]))
        phase = kernels.add(basis, message, transform_small(basis, errors))
        masks = rlwe.Seeded.masks(basis, seed, message.shape)
        body = kernels.subtract(basis, phase, kernels.multiply(basis, masks, self.on(basis)))
        return Samples(basis, seed, np.stack([body, masks], axis=-3))

    def phase(self, basis: Basis, parts: Array) -> Array:
        """The coefficients of c0 + c1 s."""
        product = kernels.multiply(basis, parts[1], self.on(basis))
        return kernels.intt(basis, kernels.add(basis, parts[0], product))

    def switching_key(
        self,
        source: "Secret",
        digits: tuple[Basis, ...],
        basis: Basis,
        special: int,
        stream: Stream,
    ) -> Samples:
        """From `source` to this secret. Entry d holds P source on digit d's limbs alone."""
        values, zeros = source.on(basis), basis.residues(0)
        messages = [
            kernels.scale(basis, values, basis.reduce(special * (q in digit) for q in basis), zeros)
            for digit in digits
        ]
        return self.encrypt(basis, np.stack(messages), stream)


def sparse_coefficients(degree: int, weight: int, stream: Stream) -> Array:
    """A ternary polynomial with exactly `weight` terms, at uniform places."""
    order = np.argsort(np.frombuffer(stream.derive("places").read(8 * degree), "<u8"))
    signs = np.frombuffer(stream.derive("signs").read(weight), np.uint8) & 1
    coefficients = np.zeros(degree, np.int8)
    coefficients[order[:weight]] = 2 * signs.astype(np.int8) - 1
    return coefficients
