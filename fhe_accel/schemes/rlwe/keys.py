"""Secrets, encryption and switching keys."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ... import kernels
from ...container import Reader, Writer
from ...kernels import Array, Basis
from ...kernels.placeholder import has_values, placeholder
from ...ring.sampling import SEED_BYTES, Stream
from ...ring.values import small_to_residues
from .lattice import Lattice


@dataclass(frozen=True, eq=False)
class Seeded:
    """Ciphertexts (body, mask) in NTT form, whose uniform masks grow from a public seed."""

    basis: Basis
    seed: bytes
    body: Array = field(repr=False)

    @staticmethod
    def masks(basis: Basis, seed: bytes, shape: tuple[int, ...]) -> Array:
        return Stream(seed).uniform(basis, shape[:-2], shape[-1])

    @cached_property
    def parts(self) -> Array:
        """`[..., 2, limb, coefficient]`."""
        return np.stack([self.body, self.masks(self.basis, self.seed, self.body.shape)], axis=-3)

    def write(self, writer: Writer, name: str) -> Writer:
        writer.put_bytes(f"{name}.seed", self.seed)
        return writer.put_residues(name, self.basis.moduli, self.body)

    @classmethod
    def read(
        cls, reader: Reader, name: str, basis: Basis, batch: tuple[int, ...], degree: int
    ) -> "Seeded":
        seed = reader.get_bytes(f"{name}.seed", SEED_BYTES)
        return cls(basis, seed, reader.get_residues(name, basis.moduli, batch, degree))


@dataclass(frozen=True, eq=False)
class SeededStack:
    """Many `Seeded` of one shape in one array. Large keys are made in pieces, to save memory."""

    basis: Basis
    seeds: bytes = field(repr=False)
    #: `[piece, ..., 2, limb, coefficient]`.
    parts: Array = field(repr=False)

    def __post_init__(self) -> None:
        self.parts.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # So that a copy is read-only too, which lets a backend keep its own form of it.
        return SeededStack, (self.basis, self.seeds, self.parts)

    @classmethod
    def of(cls, count: int, pieces: Iterable[Seeded]) -> "SeededStack":
        seeds = []
        for number, piece in enumerate(pieces):
            if number == 0:
                allocate = np.empty if has_values(piece.parts) else placeholder
                parts = allocate((count, *piece.parts.shape), piece.basis.dtype)
            if has_values(parts):
                parts[number] = piece.parts
            seeds.append(piece.seed)
        return cls(piece.basis, b"".join(seeds), parts)

    def write(self, writer: Writer, name: str) -> Writer:
        for number, parts in enumerate(self.parts):
            seed = self.seeds[number * SEED_BYTES :][:SEED_BYTES]
            Seeded(self.basis, seed, parts[..., 0, :, :]).write(writer, f"{name}{number}")
        return writer

    @classmethod
    def read(
        cls, reader: Reader, name: str, basis: Basis, batch: tuple[int, ...], degree: int
    ) -> "SeededStack":
        names = [f"{name}{number}" for number in range(batch[0])]
        size = len(reader.get_bytes(names[0]))
        for piece in names:  # Before the stack is allocated, see that there is data to fill it.
            reader.get_bytes(piece, size)
        pieces = (Seeded.read(reader, piece, basis, batch[1:], degree) for piece in names)
        return cls.of(batch[0], pieces)


class Secret:
    """A ternary polynomial s."""

    def __init__(self, lattice: Lattice, coefficients: Array) -> None:
        self.lattice = lattice
        self.coefficients = coefficients.astype(np.int8)
        self.coefficients.setflags(write=False)
        self._transformed = transform_small(lattice.extended, self.coefficients)

    def encrypt(self, basis: Basis, message: Array, stream: Stream) -> Seeded:
        """Ciphertexts of phase message + error. `basis` is a prefix of the extended basis."""
        seed = stream.derive("mask").read(SEED_BYTES)
        errors = stream.derive("error").errors((*message.shape[:-2], self.lattice.degree))
        phase = kernels.ntt(basis, kernels.add(basis, message, small_to_residues(basis, errors)))
        masks = Seeded.masks(basis, seed, message.shape)
        masked = kernels.multiply(basis, masks, self._transformed[: len(basis)])
        return Seeded(basis, seed, kernels.subtract(basis, phase, masked))

    def phase(self, parts: Array) -> Array:
        """The coefficients of the phase of ciphertexts in NTT form."""
        basis = self.lattice.basis[: parts.shape[-2]]
        total = parts[..., -1, :, :]
        for part in reversed(range(parts.shape[-3] - 1)):
            total = kernels.multiply(basis, total, self._transformed[: len(basis)])
            total = kernels.add(basis, total, parts[..., part, :, :])
        return kernels.intt(basis, total)

    def times(self, basis: Basis, x: Array) -> Array:
        """x s, coefficients in and out."""
        product = kernels.multiply(basis, kernels.ntt(basis, x), self._transformed[: len(basis)])
        return kernels.intt(basis, product)

    def public_key(self, stream: Stream) -> Seeded:
        basis = self.lattice.basis
        return self.encrypt(basis, np.zeros((len(basis), self.lattice.degree), basis.dtype), stream)

    def relinearisation_key(self, stream: Stream) -> Seeded:
        basis = self.lattice.extended
        square = kernels.multiply(basis, self._transformed, self._transformed)
        return self._switching_key(kernels.intt(basis, square), stream)

    def substitution_key(self, exponent: int, stream: Stream) -> Seeded:
        basis = self.lattice.extended
        image = kernels.automorphism(basis, small_to_residues(basis, self.coefficients), exponent)
        return self._switching_key(image, stream)

    def _switching_key(self, source: Array, stream: Stream) -> Seeded:
        """Entry d encrypts P `source` on the limbs of digit d, and 0 on all others."""
        basis, special = self.lattice.extended, self.lattice.special.product
        messages = []
        for digit in self.lattice.digits():
            factors = basis.reduce(special * (q in digit) for q in basis)
            messages.append(kernels.scale(basis, source, factors, basis.residues(0)))
        return self.encrypt(basis, np.stack(messages), stream)


def transform_small(basis: Basis, coefficients: Array) -> Array:
    return kernels.ntt(basis, small_to_residues(basis, coefficients))


def encrypt_zero(public_key: Seeded, stream: Stream) -> Array:
    """The coefficients of u pk + (e0, e1), for a ternary u."""
    basis, degree = public_key.basis, public_key.body.shape[-1]
    blind = transform_small(basis, stream.derive("blind").ternary((degree,)))
    product = kernels.intt(basis, kernels.multiply(basis, public_key.parts, blind))
    errors = small_to_residues(basis, stream.derive("error").errors((2, degree)))
    return kernels.add(basis, product, errors)


def read_switching_key(reader: Reader, name: str, lattice: Lattice) -> Seeded:
    return Seeded.read(reader, name, lattice.extended, (len(lattice.digits()),), lattice.degree)
