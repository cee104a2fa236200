"""BFV's keys: generation, encryption, decryption and storage."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ... import kernels
from ...container import Reader, Writer
from ...errors import MismatchError, MissingKeyError, ParameterError
from ...kernels import Array
from ...kernels.placeholder import has_values
from ...ring import Ring
from ...ring.sampling import Source
from ...ring.values import centred_integers, integer_array
from .. import rlwe
from ..common import (
    PublicIdentity,
    Randomness,
    StoredKey,
    StoredSecret,
    checked_secret,
    read_exponents,
    read_ternary,
    require_memory,
    write_ternary,
)
from . import encoder
from .ciphertext import Ciphertext, rotation_exponent
from .parameters import Parameters


class _Key(StoredKey[Parameters]):
    """What both keys do alike."""

    _PARAMETERS = Parameters

    def _phase_of(self, values: Any, reduce: bool) -> tuple[Array, tuple[int, ...]]:
        parameters = self.parameters
        residues = encoder.checked_values(parameters, values, reduce)
        plaintext = encoder.encode(parameters, encoder.fill_slots(parameters, residues))
        return encoder.to_phase(parameters, parameters._lattice.basis, plaintext), residues.shape


class PublicKey(_Key, PublicIdentity):
    """Encrypts, and holds the keys that evaluation needs. It cannot decrypt."""

    _KIND = "BFV public key"

    def __init__(
        self,
        parameters: Parameters,
        encryption: rlwe.Seeded,
        relinearisation: rlwe.Seeded | None,
        substitutions: Mapping[int, rlwe.Seeded],
        source: Source | None = None,
    ) -> None:
        self.parameters = parameters
        self._encryption = encryption
        self._relinearisation = relinearisation
        self._substitutions = dict(substitutions)
        self._source = source or Source()

    def __repr__(self) -> str:
        return f"<BFV public key {self.identity}: degree {self.parameters.degree}>"

    def _relinearisation_key(self) -> rlwe.Seeded:
        if self._relinearisation is None:
            raise MissingKeyError(
                "There is no relinearisation key. Use keygen(..., relinearise=True)."
            )
        return self._relinearisation

    def _substitution_key(self, exponent: int, option: str) -> rlwe.Seeded:
        if exponent not in self._substitutions:
            raise MissingKeyError(f"There is no key for this rotation. Use keygen(..., {option}).")
        return self._substitutions[exponent]

    def encrypt(self, values: Any, *, reduce: bool = False) -> Ciphertext:
        """Encrypt an integer or an array of up to N, each from -t/2 to t - 1 unless `reduce`."""
        phase, shape = self._phase_of(values, reduce)
        zero = rlwe.encrypt_zero(self._encryption, self._source.fresh())
        parts = rlwe.add_to_body(self._encryption.basis, zero, phase)
        noise = self.parameters._noise_model().public_encryption
        return Ciphertext(key=self, parts=parts, transformed=False, shape=shape, _noise=noise)

    def adopt(self, coefficients: Any) -> Ciphertext:
        """Another library's `[part, limb, coefficient]` ciphertext, taken to be fresh."""
        parameters, parts = self.parameters, integer_array(coefficients, "A ciphertext")
        if parts.ndim != 3 or len(parts) not in (2, 3):
            raise MismatchError(f"Expected [2 or 3 parts, limb, coefficient], got {parts.shape}.")
        parts = Ring(parameters.degree, parameters.moduli[: parts.shape[1]])._checked(parts).copy()
        noise = parameters._noise_model(parts.shape[1]).public_encryption
        shape = (parameters.degree,)
        return Ciphertext(key=self, parts=parts, transformed=False, shape=shape, _noise=noise)

    def _write(self, writer: Writer) -> Writer:
        writer.fields["substitutions"] = sorted(self._substitutions)
        self._encryption.write(writer, "encryption")
        if self._relinearisation is not None:
            self._relinearisation.write(writer, "relinearisation")
        for exponent, key in sorted(self._substitutions.items()):
            key.write(writer, f"substitution{exponent}")
        return writer

    @classmethod
    def _read(cls, reader: Reader, parameters: Parameters) -> Self:
        lattice = parameters._lattice
        return cls(
            parameters,
            rlwe.Seeded.read(reader, "encryption", lattice.basis, (), lattice.degree),
            rlwe.read_switching_key(reader, "relinearisation", lattice)
            if reader.has("relinearisation")
            else None,
            {
                exponent: rlwe.read_switching_key(reader, f"substitution{exponent}", lattice)
                for exponent in read_exponents(reader, lattice.degree)
            },
        )


class SecretKey(_Key, StoredSecret[Parameters]):
    """Decrypts, and encrypts with less noise and half the stored size. It carries `public`."""

    _KIND = "BFV secret key"
    public: PublicKey

    def __init__(
        self, secret: rlwe.Secret, public: PublicKey, source: Source | None = None
    ) -> None:
        self.parameters = public.parameters
        self.public = public
        self._secret = secret
        self._source = source or Source()

    def coefficients(self) -> Array:
        """The secret polynomial, in -1, 0 and 1."""
        return self._secret.coefficients

    def encrypt(self, values: Any, *, reduce: bool = False) -> Ciphertext:
        """As `PublicKey.encrypt`."""
        phase, shape = self._phase_of(values, reduce)
        seeded = self._secret.encrypt(self.parameters._lattice.basis, phase, self._source.fresh())
        return Ciphertext(
            key=self.public,
            parts=seeded.parts,
            transformed=True,
            shape=shape,
            _noise=self.parameters._noise_model().secret_encryption,
            _seed=seeded.seed,
        )

    def _phase(self, x: Ciphertext) -> Array:
        self._require_own(x, Ciphertext)
        return self._secret.phase(x._evaluations())

    def decrypt(self, x: Ciphertext, *, signed: bool = False) -> Any:
        """The values, in the shape that was encrypted: in [0, t), or centred on 0 if `signed`."""
        parameters, t = self.parameters, self.parameters.plain_modulus
        slots = encoder.decode(parameters, encoder.from_phase(parameters, self._phase(x)))
        values = slots[: np.prod(x.shape, dtype=int)].astype(np.int64)
        if signed:
            values = values - t * (values > t // 2)
        return int(values[0]) if has_values(values) and not x.shape else values.reshape(x.shape)

    def noise_budget(self, x: Ciphertext) -> int:
        """The measured bits that the noise may grow, counted as SEAL counts them."""
        phase = self._phase(x)
        basis = self.parameters._lattice.basis[: x.limbs]
        factors = basis.residues(self.parameters.plain_modulus)
        noise = centred_integers(basis, kernels.scale(basis, phase, factors, basis.residues(0)))
        return max(0, basis.product.bit_length() - int(abs(noise).max()).bit_length() - 1)

    def _write(self, writer: Writer) -> Writer:
        return self.public._write(write_ternary(writer, self._secret.coefficients))

    @classmethod
    def _read(cls, reader: Reader, parameters: Parameters) -> Self:
        secret = read_ternary(reader, parameters.degree)
        return cls(rlwe.Secret(parameters._lattice, secret), PublicKey._read(reader, parameters))


@dataclass(frozen=True)
class Keys:
    """What `keygen` makes. Give `public` to whoever computes."""

    secret: SecretKey
    public: PublicKey


def keygen(
    parameters: Parameters,
    *,
    seed: int | None = None,
    rotations: Iterable[int] = (),
    swap_rows: bool = False,
    relinearise: bool = True,
    secret: Any = None,
    allow_insecure: bool = False,
) -> Keys:
    """Make a key pair, with evaluation keys for the named `rotations`.

    With a `seed`, the keys and their later encryptions are the same on every run and backend, so
    they are for experiments only. `secret` takes another library's ternary secret polynomial.
    `allow_insecure` is every scheme's. Here `Parameters` has asked for it already, if need be.
    """
    randomness = Randomness(Parameters, parameters, "n8192", seed)
    if not isinstance(rotations, Iterable):
        raise ParameterError(f"rotations must be a list of steps, not {rotations!r}.")
    degree = parameters.degree
    root = randomness.root
    if secret is None:
        secret = root.derive("secret").ternary((degree,))
    private = rlwe.Secret(parameters._lattice, checked_secret(secret, degree))
    exponents = {rotation_exponent(parameters, steps) for steps in rotations} - {1}
    exponents |= {2 * degree - 1} if swap_rows else set()
    require_memory(2 * len(exponents) * parameters.key_sizes.rotation, "Ask for fewer rotations.")
    public = PublicKey(
        parameters,
        private.public_key(root.derive("public key")),
        private.relinearisation_key(root.derive("relinearisation")) if relinearise else None,
        {g: private.substitution_key(g, root.derive("substitution", g)) for g in sorted(exponents)},
        randomness.source("public encryption"),
    )
    return Keys(SecretKey(private, public, randomness.source("secret encryption")), public)
