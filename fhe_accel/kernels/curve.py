"""Primitives of Trident's OPRF: curves y^2 + x y = x^3 + x^2 + b over GF(2^163), and BLAKE2b.

The field is GF(2)[z] / (z^163 + z^7 + z^6 + z^3 + 1), as for NIST's B-163 and K-163. An element is
21 little-endian bytes, a point is x and then y, and 42 zero bytes stand for no point.
"""

from collections.abc import Sequence

import numpy as np

from ..errors import MismatchError
from .basis import Array
from .dispatch import primitive
from .placeholder import placeholder

FIELD_BITS, FIELD_BYTES = 163, 21
FIELD_POLYNOMIAL = 1 << FIELD_BITS | 0b11001001
#: One bit more than a group order has, so that every residue has an even representative.
SCALAR_BITS = 164


@primitive
def curve_lift(b: int, xs: Array) -> Array:
    """The point with this x whose y / x has a low bit of 0. Bits above the field's are ignored.

    There is none if x is 0, or is on the curve's twist.
    """
    if xs.shape != (len(xs), FIELD_BYTES):
        raise MismatchError(f"Expected [n, {FIELD_BYTES}] field elements, got {xs.shape}.")
    return placeholder((len(xs), 2 * FIELD_BYTES), np.uint8)


@primitive
def curve_multiply(b: int, points: Array, scalars: Array) -> Array:
    """scalar point. Bits above the field's, and above a scalar's 164, are ignored.

    There is no result if the point is off the curve or has x = 0, or if the multiple is infinity.
    """
    count = len(points)
    shapes = (count, FIELD_BYTES), (1, FIELD_BYTES)
    if points.shape != (count, 2 * FIELD_BYTES) or scalars.shape not in shapes:
        raise MismatchError(
            f"Expected [n, {2 * FIELD_BYTES}] points and [n or 1, {FIELD_BYTES}] scalars, "
            f"got {points.shape} and {scalars.shape}."
        )
    return placeholder(points.shape, np.uint8)


@primitive
def blake2b(messages: Sequence[bytes]) -> Array:
    """The `[message, 64]` digests, with no key."""
    return placeholder((len(messages), 64), np.uint8)
