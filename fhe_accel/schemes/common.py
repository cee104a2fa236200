"""What the schemes do alike: storage, seeding, and telling one key from another."""

import hashlib
import json
import math
import os
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from .. import files, kernels
from ..container import Reader, Writer
from ..errors import InputError, MismatchError, ParameterError
from ..ring.sampling import Source, Stream
from .rlwe import Seeded

P = TypeVar("P", bound="StoredParameters")
#: A scheme's public key.
K = TypeVar("K", bound=Any)

#: NumPy takes 64 axes, and the kernels add some of their own.
_MAX_AXES = 56
_MAX_ENTRIES = 1 << 40


class StoredParameters:
    def fields(self) -> dict[str, Any]:
        """What a container stores of these parameters."""
        raise NotImplementedError

    @classmethod
    def read(cls, reader: Reader, *, allow_insecure: bool) -> Self:
        raise NotImplementedError

    def _defining(self) -> dict[str, Any]:
        """The fields in which two sets must agree for their keys to be interchangeable."""
        return self.fields()

    def require_equal(self, other: "StoredParameters") -> None:
        for name, ours in self._defining().items():
            if ours != (theirs := other._defining()[name]):
                raise MismatchError(f"The parameters differ: {name} is {ours} against {theirs}.")


class Randomness:
    """What one call of a scheme's `keygen` draws on. It checks the parameters' type first."""

    def __init__(self, kind: type[P], parameters: P, preset: str, seed: int | None) -> None:
        scheme = kind.__module__.split(".")[-2]
        if not isinstance(parameters, kind):
            raise ParameterError(
                f'Expected {scheme}.Parameters, such as {scheme}.PRESETS["{preset}"], '
                f"not {parameters!r}."
            )
        # Two parameter sets under one seed must not share masks and errors.
        self.root = Stream.root(seed).derive(scheme, json.dumps(parameters._defining()))
        self._is_seeded = seed is not None

    def source(self, label: str) -> Source:
        """For a key's later encryptions. Without a seed, each comes from the operating system."""
        return Source(self.root.derive(label) if self._is_seeded else None)


class StoredKey(Generic[P]):
    KIND: ClassVar[str]
    PARAMETERS: ClassVar[Any]
    IS_SECRET: ClassVar[bool] = False
    parameters: P

    def _write(self, writer: Writer) -> Writer:
        raise NotImplementedError

    @classmethod
    def _read(cls, reader: Reader, parameters: P) -> Self:
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        return self._write(Writer(self.KIND, **self.parameters.fields())).to_bytes()

    def save(self, path: files.PathLike) -> None:
        """Write the key atomically. Only its owner can read a secret key's file."""
        files.write_bytes(path, self.to_bytes(), secret=self.IS_SECRET)

    @classmethod
    def from_bytes(cls, content: bytes, *, allow_insecure: bool = False) -> Self:
        reader = Reader(content, cls.KIND)
        return cls._read(reader, cls.PARAMETERS.read(reader, allow_insecure=allow_insecure))

    @classmethod
    def load(cls, path: files.PathLike, *, allow_insecure: bool = False) -> Self:
        reader = Reader.load(path, cls.KIND)
        return cls._read(reader, cls.PARAMETERS.read(reader, allow_insecure=allow_insecure))


class PublicIdentity:
    """For a public key."""

    parameters: Any
    _encryption: Seeded

    def _distinctive(self) -> bytes:
        """By default, the key's RLWE encryption of zero."""
        return self._encryption.seed + self._encryption.body.astype("<u8").tobytes()

    @cached_property
    def identity(self) -> str:
        """A fingerprint, which every ciphertext under this key carries."""
        return hashlib.sha256(self._distinctive()).hexdigest()[:16]

    def require_identity(self, identity: str) -> None:
        if identity != self.identity:
            raise MismatchError(f"The keys differ: {self.identity} against {identity:.32}.")

    def require_same(self, other: "PublicIdentity") -> None:
        if other is not self:
            self.parameters.require_equal(other.parameters)
            self.require_identity(other.identity)


class StoredCiphertext(Generic[K]):
    """For a ciphertext that has a public `key` and a `shape`. It is stored with neither key."""

    KIND: ClassVar[str]
    PARAMETERS: ClassVar[Any]

    def _write(self, writer: Writer) -> Writer:
        raise NotImplementedError

    @classmethod
    def _read(cls, reader: Reader, key: K, shape: tuple[int, ...]) -> Self:
        raise NotImplementedError

    def to_bytes(self: Any) -> bytes:
        writer = Writer(
            self.KIND, **self.key.parameters.fields(), key=self.key.identity, shape=list(self.shape)
        )
        content: bytes = self._write(writer).to_bytes()
        return content

    def save(self, path: files.PathLike) -> None:
        files.write_bytes(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes, key: K) -> Self:
        return cls._under(Reader(content, cls.KIND), key)

    @classmethod
    def load(cls, path: files.PathLike, key: K) -> Self:
        """A saved ciphertext. `key` is the public key that it was made under."""
        return cls._under(Reader.load(path, cls.KIND), key)

    @classmethod
    def _under(cls, reader: Reader, key: K) -> Self:
        key = getattr(key, "public", key)
        if not isinstance(key, PublicIdentity) or not isinstance(key.parameters, cls.PARAMETERS):
            raise InputError(f"A {cls.KIND} is loaded under its own key, not {key!r:.60}.")
        key.parameters.require_equal(cls.PARAMETERS.read(reader, allow_insecure=True))
        key.require_identity(reader.field("key", str))
        return cls._read(reader, key, read_shape(reader))


def sixteenths(value: float) -> int:
    """16 log2(value), rounded up: an estimate as it is stored, free of a float's last bits.

    The slack keeps what was loaded, which lies on a step, from climbing when it is saved again.
    """
    return math.ceil(16 * math.log2(value) - 1e-6)


def read_shape(reader: Reader) -> tuple[int, ...]:
    shape = reader.integers("shape")
    if len(shape) > _MAX_AXES or math.prod(filter(None, shape)) > _MAX_ENTRIES:
        raise reader.error("its shape is too large")
    return shape


def read_exponents(reader: Reader, degree: int) -> tuple[int, ...]:
    """Those of a key's substitutions."""
    exponents = reader.integers("substitutions")
    if len(set(exponents)) < len(exponents) or any(g % 2 == 0 or g > 2 * degree for g in exponents):
        raise reader.error("its substitutions are not distinct odd exponents")
    return exponents


def require_memory(needed: int, remedy: str) -> None:
    """Refuse keys of more bytes than the machine has, before any is made."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed and not kernels.active_backend().is_dry:
        raise ParameterError(
            f"These keys take {needed / 1e9:.1f} GB, and this machine has {installed / 1e9:.1f}. "
            + remedy
        )
