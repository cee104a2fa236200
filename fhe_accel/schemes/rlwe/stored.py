"""What the keys of the lattice schemes do alike: storage, and telling one key from another."""

import hashlib
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from ... import files
from ...container import Reader, Writer
from ...errors import MismatchError
from .keys import Seeded

#: A scheme's parameters, which have `fields`, `read` and `require_equal`.
P = TypeVar("P", bound=Any)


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
