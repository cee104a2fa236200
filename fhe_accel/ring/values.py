"""Between users' integers and residues. These steps encode and decode; they are no kernels."""

from typing import Any, cast

import numpy as np

from .. import kernels
from ..errors import InputError
from ..kernels import Array, Basis
from ..kernels.placeholder import has_values

#: NumPy broadcasts 32 axes, and the kernels add some of their own.
_MAX_AXES = 24


def integer_array(values: Any, name: str) -> Array:
    """`values` as an array of an integer type, or of Python integers if no such type holds them."""
    if not has_values(values):
        return cast(Array, values)
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them first.")
    try:
        array = np.asarray(values)
        # NumPy reads an empty list, or one with both small and 64-bit integers, as floats.
        if array.dtype.kind == "f" and not isinstance(values, np.ndarray):
            array = np.array(values, object)
    except ValueError:
        raise InputError(f"{name} must be a rectangular array of integers.") from None
    if array.ndim > _MAX_AXES:
        raise InputError(f"{name} has {array.ndim} axes, and the limit is {_MAX_AXES}.")
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "b" or array.size == 0:
        return array.astype(np.int64)
    for value in array.flat:
        if not isinstance(value, int | np.integer):
            raise InputError(f"{name} must hold integers, not {type(value).__name__} values.")
    return np.array([int(value) for value in array.flat], object).reshape(array.shape)


def first_outside(values: Array, low: int, high: int) -> tuple[list[int], int] | None:
    """The index and value of the first entry that is not in `low..high`."""
    if not has_values(values) or values.size == 0:
        return None
    if int(values.min()) >= low and int(values.max()) <= high:
        return None
    flat = next(i for i, value in enumerate(values.flat) if not low <= int(value) <= high)
    return [int(i) for i in np.unravel_index(flat, values.shape)], int(values.flat[flat])


def small_to_residues(basis: Basis, values: Array) -> Array:
    """`[..., coefficient]` integers of type `int8` as `[..., limb, coefficient]` residues."""
    unsigned = (values.view(np.uint8) ^ np.uint8(128)).astype(np.uint32)[..., np.newaxis, :]
    return kernels.combine(
        Basis((256,)), basis, unsigned, [(1,)] * len(basis), basis.residues(-128)
    )


def centred_integers(basis: Basis, x: Array) -> Array:
    """The Python integers in (-Q/2, Q/2] that have these residues."""
    modulus = basis.product
    weights = [modulus // q * pow(modulus // q, -1, q) for q in basis]
    total = sum(x[..., limb, :].astype(object) * weight for limb, weight in enumerate(weights))
    half = (modulus - 1) // 2
    return np.asarray((total + half) % modulus - half)
