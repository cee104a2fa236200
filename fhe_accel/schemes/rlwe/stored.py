"""What the lattice schemes do alike: storage, and telling one key from another."""

import hashlib
import math
import os
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from ... import files, kernels
from ...container import Reader, Writer
from ...errors import InputError, MismatchError, ParameterError
from .keys import Seeded

#: A scheme's parameters, which have `fields`, `read` and `require_equal`.
P = TypeVar("P", bound=Any)
#: A scheme's public key.
K = TypeVar("K", bound=Any)

_MAX_AXES = 32
_MAX_ENTRIES = 1 << 40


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
    """For a public key, whose `_encryption` is an RLWE encryption of zero."""

    parameters: Any
    _encryption: Seeded

    @cached_property
    def identity(self) -> str:
        """A fingerprint, which every ciphertext under this key carries."""
        body = self._encryption.body.astype("<u8").tobytes()
        return hashlib.sha256(self._encryption.seed + body).hexdigest()[:16]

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
        fields = self.key.parameters.fields()
        writer = Writer(self.KIND, **fields, key=self.key.identity, shape=list(self.shape))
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
        shape = reader.integers("shape")
        if len(shape) > _MAX_AXES or math.prod(size or 1 for size in shape) > _MAX_ENTRIES:
            raise reader.error("its shape is too large")
        return cls._read(reader, key, shape)


def require_memory(needed: int, remedy: str) -> None:
    """Refuse keys of more bytes than the machine has, before any is made."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed and not kernels.active_backend().is_dry:
        raise ParameterError(
            f"These keys take {needed / 1e9:.1f} GB, and this machine has {installed / 1e9:.1f}. "
            + remedy
        )
