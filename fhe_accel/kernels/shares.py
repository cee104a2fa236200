"""Primitives of secret sharing: a Keccak generator, and arithmetic modulo 2^64."""

import numpy as np

from ..errors import MismatchError
from .basis import Array
from .dispatch import primitive
from .placeholder import placeholder

SEED_WORDS = 4


@primitive
def share_generate(seed: Array, count: int) -> Array:
    """The first `count` words of SHAKE-256 of the seed's four. Words are little-endian."""
    if seed.shape != (SEED_WORDS,):
        raise MismatchError(f"Expected a seed of {SEED_WORDS} words, got {seed.shape}.")
    return placeholder((count,), np.uint64)


@primitive
def share_add(a: Array, b: Array) -> Array:
    """(a + b) mod 2^64."""
    return placeholder(np.broadcast_shapes(a.shape, b.shape), np.uint64)


@primitive
def share_multiply(a: Array, b: Array) -> Array:
    """a b mod 2^64."""
    return placeholder(np.broadcast_shapes(a.shape, b.shape), np.uint64)
