"""What the schemes' ciphertexts do alike as operands: shapes, indexing and powers."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ..errors import InputError, MismatchError
from ..kernels import Array
from ..numbers import integer

Shape = tuple[int, ...]
C = TypeVar("C", bound=Any)


def slot_shape(first: Shape, second: Shape) -> Shape:
    """Of a result in slots, where only a scalar can act on another shape."""
    if first and second and first != second:
        raise MismatchError(f"The shapes {first} and {second} differ, and neither is a scalar.")
    return first or second


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise MismatchError(f"The shapes {shapes[0]} and {shapes[-1]} do not broadcast.") from None


def power(x: C, exponent: int) -> C:
    """By squaring, in the fewest products in a row."""
    squares = [x]
    while 1 << len(squares) <= exponent:
        squares.append(squares[-1] * squares[-1])
    first, *rest = (square for bit, square in enumerate(squares) if exponent >> bit & 1)
    result: C = math.prod(rest, start=first)
    return result


def flat_rows(parts: Array) -> Array:
    """`[*shape, a, b]` as a list of `[a, b]`."""
    return parts.reshape(math.prod(parts.shape[:-2]), *parts.shape[-2:])


class Indexed:
    """An array with one ciphertext for each value, which is indexed as NumPy's are."""

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...

    def _take(self, places: Array) -> Self:
        """The entries at these places of the flattened array, in the shape of `places`."""
        raise NotImplementedError

    def _places(self) -> Array:
        return np.arange(math.prod(self.shape)).reshape(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single encrypted value has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        return self._take(np.asarray(self._places()[index]))

    def _terms(self, axis: int | None) -> Array:
        """The places that a sum along `axis` adds up, as `[term, *result]`."""
        if axis is None:
            return self._places().reshape(-1)
        if not self.shape:
            raise InputError("A single encrypted value has no axis to sum along.")
        axes = len(self.shape)
        return np.moveaxis(self._places(), integer("axis", axis, -axes, axes - 1), 0)


def stackable(kind: type[C], ciphertexts: Iterable[C]) -> list[C]:
    """The operands of a `stack`: one or more, of one key and shape."""
    is_single = isinstance(ciphertexts, Indexed) and not ciphertexts.shape
    members = list(ciphertexts) if isinstance(ciphertexts, Iterable) and not is_single else []
    if not members or not all(isinstance(member, kind) for member in members):
        raise InputError(f"stack takes one or more {kind._KIND}s.")
    if len(shapes := {member.shape for member in members}) > 1:
        raise MismatchError(f"Ciphertexts of the shapes {sorted(shapes)} cannot be stacked.")
    for member in members:
        members[0]._require_same_key(member)
    return members
