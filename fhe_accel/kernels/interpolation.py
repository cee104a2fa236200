"""Composites on many small polynomials at once, one for each position of the last axis."""

import numpy as np

from .basis import Array, Basis
from .dispatch import composite
from .polynomial import multiply, subtract


@composite
def from_roots(basis: Basis, roots: Array) -> Array:
    """The coefficients of prod_k (Y - roots[k]), lowest first, the leading 1 included.

    `[..., root, limb, position]` becomes `[..., coefficient, limb, position]`.
    """
    one = np.ones((*roots.shape[:-3], 1, *roots.shape[-2:]), basis.dtype)
    product = one
    for k in range(roots.shape[-3]):
        shifted = np.concatenate([np.zeros_like(one), product[..., :-1, :, :]], axis=-3)
        lower = subtract(basis, shifted, multiply(basis, product, roots[..., k : k + 1, :, :]))
        product = np.concatenate([lower, one], axis=-3)
    return product
