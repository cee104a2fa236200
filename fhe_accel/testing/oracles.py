"""Formulas on Python integers that share no code with any backend."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels import Array


def schoolbook(a: Any, b: Any, moduli: Sequence[int]) -> Array:
    """The product modulo X^N + 1 of `[..., limb, coefficient]` polynomials, term by term."""
    a, b = np.broadcast_arrays(np.asarray(a).astype(object), np.asarray(b).astype(object))
    degree = a.shape[-1]
    product = np.zeros((*a.shape[:-1], 2 * degree), object)
    for i in range(degree):
        product[..., i : i + degree] += a[..., i : i + 1] * b
    folded = product[..., :degree] - product[..., degree:]
    return np.asarray(folded % np.array(moduli, object)[:, np.newaxis], np.uint64)
