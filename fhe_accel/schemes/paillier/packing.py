"""Many values in one ciphertext, each in a bucket of its own (Liang et al., Section 3.5)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ... import files
from ...container import Reader, Writer
from ...errors import InputError, MismatchError, RangeError
from ...kernels import Array
from ...kernels.paillier import paillier_add, paillier_add_plain, paillier_shift
from ...numbers import integer
from ..common import read_shape
from . import encoder
from .ciphertext import Ciphertext

if TYPE_CHECKING:
    from .keys import PublicKey


def _layout(key: "PublicKey", count: int, width: int) -> tuple[int, int]:
    """The fewest ciphertexts that hold `count` values, and the buckets used in each."""
    if not (room := key.parameters.buckets(width)):
        raise RangeError(
            f"A bucket of {width} bits does not fit a {key.parameters.bits}-bit key. "
            "Declare a smaller bound, or use a larger key."
        )
    groups = -(-count // room)
    return groups, -(-count // groups) if count else 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Packed:
    """Signed values in buckets of `width` bits, lowest first. `SecretKey.decrypt` unpacks them."""

    _KIND = "packed Paillier ciphertext"

    _whole: Ciphertext
    shape: tuple[int, ...]
    width: int
    bound: int
    fraction_bits: int

    def __repr__(self) -> str:
        return f"<{self.shape} values in {len(self._whole)} Paillier ciphertexts>"

    @property
    def key(self) -> "PublicKey":
        return self._whole.key

    @property
    def buckets(self) -> int:
        """The values in each of its ciphertexts."""
        return _layout(self.key, math.prod(self.shape), self.width)[1]

    def add(self, values: Any, *, bound: Any = None) -> Self:
        """Add plaintexts of the same shape, at one PCAdd a ciphertext."""
        key, bits, step = self.key, self.fraction_bits or None, self.buckets
        plain = encoder.encode(
            key.parameters, values, bound=bound, fraction_bits=bits, private=False
        )
        if (plain.integers.shape, plain.fraction_bits) != (self.shape, self.fraction_bits):
            kind = "reals" if bits else "integers"
            raise MismatchError(f"These buckets take {kind} of the shape {self.shape}.")
        if (total := self.bound + plain.bound) >> self.width - 1:
            raise RangeError(f"The sum could overflow its {self.width}-bit buckets. Pack wider.")
        flat = plain.integers.ravel()
        sums = [
            sum(value << self.width * place for place, value in enumerate(flat[start:][:step]))
            for start in range(0, len(flat), step)
        ]
        addend = key._residues(encoder.object_array(sums, (len(sums),)))
        digits = paillier_add_plain(key._modulus, self._whole._digits, addend)
        return replace(self, _whole=replace(self._whole, _digits=digits), bound=total)

    def rerandomise(self) -> Self:
        """As `Ciphertext.rerandomise`."""
        return replace(self, _whole=self._whole.rerandomise())

    def _unpack(self, plaintexts: Array) -> Array:
        """The integers in the buckets. The top one keeps any excess, so that a check sees it."""
        half, buckets = 1 << self.width - 1, self.buckets

        def values() -> Iterator[int]:
            for rest in plaintexts:
                for _ in range(buckets - 1):
                    rest, bucket = divmod(rest + half, 2 * half)
                    yield bucket - half
                yield rest

        return encoder.object_array(values(), self.shape)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        writer = Writer(self._KIND, shape=self.shape, width=self.width, bound=self.bound)
        writer.fields["fraction_bits"] = self.fraction_bits
        return writer.put_bytes("whole", self._whole.to_bytes()).to_bytes()

    def save(self, path: files.PathLike) -> None:
        """Write it atomically."""
        files.write_bytes(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes, key: "PublicKey") -> Self:
        """As `load`, from what `to_bytes` gave."""
        return cls._read(Reader(content, cls._KIND), key)

    @classmethod
    def load(cls, path: files.PathLike, key: "PublicKey") -> Self:
        """Saved buckets. `key` is the public key that they were made under."""
        return cls._read(Reader.load(path, cls._KIND), key)

    @classmethod
    def _read(cls, reader: Reader, key: "PublicKey") -> Self:
        whole, shape = Ciphertext.from_bytes(reader.get_bytes("whole"), key), read_shape(reader)
        key = whole.key  # The caller may have given a secret key, or the pair.
        width = reader.integer("width", 1, key.parameters.bits - 1)
        if whole.shape != _layout(key, math.prod(shape), width)[:1]:
            raise reader.error("its ciphertexts do not match its shape")
        return cls(
            _whole=whole,
            shape=shape,
            width=width,
            bound=reader.integer("bound", 0, (1 << width - 1) - 1),
            fraction_bits=reader.integer("fraction_bits", 0, 1 << 20),
        )


def pack(x: Ciphertext, *, width: int | None = None) -> Packed:
    """Put x's values into the fewest ciphertexts, by Horner's rule: `width` squarings a value.

    `width` counts the sign, and defaults to what x's bound needs.
    """
    if not isinstance(x, Ciphertext):
        raise InputError(f"Expected a Paillier ciphertext, not a {type(x).__name__}.")
    key, count, needed = x.key, math.prod(x.shape), x.bound.bit_length() + 1
    width = needed if width is None else integer("width", width, 1)
    groups, buckets = _layout(key, count, width)
    if width < needed:
        raise RangeError(f"These values need buckets of {needed} bits, not {width}.")
    padded = np.concatenate([x._flat_digits, key._trivial_zero[np.newaxis]])
    places = np.minimum(np.arange(groups * buckets), count).reshape(groups, buckets)
    digits = padded.take(places[:, -1], axis=0)
    for bucket in reversed(range(buckets - 1)):
        shifted = paillier_shift(key._modulus, digits, width)
        digits = paillier_add(key._modulus, shifted, padded.take(places[:, bucket], axis=0))
    whole = Ciphertext(key=key, _digits=digits, bound=(1 << width * buckets - 1) - 1)
    return Packed(
        _whole=whole, shape=x.shape, width=width, bound=x.bound, fraction_bits=x.fraction_bits
    )
