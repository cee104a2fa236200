"""Elliptic curves and hashes."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...bits import byte_rows
from ...kernels import Array, Backend
from ...kernels.curve import FIELD_BITS, FIELD_BYTES, SCALAR_BITS
from . import binary_curve, ristretto


def _number(row: Array, bits: int) -> int:
    return int.from_bytes(bytes(row), "little") % (1 << bits)


def _ristretto_products(
    to_point: Callable[[bytes], ristretto.Point | None], inputs: Array, scalars: Array
) -> Array:
    def product(source: Array, scalar: Array) -> bytes:
        point = to_point(source.tobytes()) or ristretto.IDENTITY
        return ristretto.encode(ristretto.multiply(point, _number(scalar, 256)))

    return byte_rows(map(product, inputs, np.broadcast_to(scalars, (len(inputs), 32))), 32)


def _curve_points(points: Iterable[binary_curve.Point]) -> Array:
    elements = (value for point in points for value in point or (0, 0))
    return byte_rows((value.to_bytes(FIELD_BYTES, "little") for value in elements), 2 * FIELD_BYTES)


class Groups(Backend):
    def ristretto_multiply(self, points: Array, scalars: Array) -> Array:
        return _ristretto_products(ristretto.decode, points, scalars)

    def ristretto_map_multiply(self, uniform: Array, scalars: Array) -> Array:
        return _ristretto_products(ristretto.from_uniform, uniform, scalars)

    def sha512(self, messages: Sequence[bytes]) -> Array:
        return byte_rows((hashlib.sha512(message).digest() for message in messages), 64)

    def curve_lift(self, b: int, xs: Array) -> Array:
        return _curve_points(binary_curve.lift(b, _number(x, FIELD_BITS)) for x in xs)

    def curve_multiply(self, b: int, points: Array, scalars: Array) -> Array:
        def product(point: Array, scalar: Array) -> binary_curve.Point:
            x, y = (_number(half, FIELD_BITS) for half in point.reshape(2, -1))
            return binary_curve.multiply(b, x, y, _number(scalar, SCALAR_BITS))

        scalars = np.broadcast_to(scalars, (len(points), FIELD_BYTES))
        return _curve_points(map(product, points, scalars))

    def blake2b(self, messages: Sequence[bytes]) -> Array:
        return byte_rows((hashlib.blake2b(message).digest() for message in messages), 64)
