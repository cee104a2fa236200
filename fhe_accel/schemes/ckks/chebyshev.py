"""Polynomials of a ciphertext, by baby and giant steps in the Chebyshev basis.

Degree d spends ceil(log2(d + 1)) levels, which is the least possible.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev

from ...errors import InputError
from ...kernels import Array
from .ciphertext import Ciphertext, sum_of_products
from .estimate import Estimate


class _Powers:
    """T_k(x), each made on first use. An even polynomial never asks for an odd one above T_1."""

    def __init__(self, x: Ciphertext) -> None:
        self._top = x.level
        self._made = {(1, x.level): x}

    def level(self, k: int) -> int:
        return self._top - (k - 1).bit_length()

    def at(self, k: int, level: int) -> Ciphertext:
        if (k, level) not in self._made:
            is_lower = level < self.level(k)
            made = self.at(k, self.level(k)).rescale(level) if is_lower else self._product(k)
            self._made[k, level] = made
        return self._made[k, level]

    def covering(self, k: int, level: int) -> Ciphertext:
        """T_k on at least the primes of `level`, which is all that a multiple of it needs."""
        power = self.at(k, self.level(k))
        has_all = set(power.parameters._at(level).basis) <= set(power.basis)
        return power if has_all else self.at(k, level)

    def _product(self, k: int) -> Ciphertext:
        """T_(a+b) = 2 T_a T_b - T_(a-b)."""
        a, level = 1 << (k - 1).bit_length() - 1, self.level(k) + 1
        pair = self.at(a, level) * 2, self.at(k - a, level)
        if k == 2 * a:
            return sum_of_products(level, [pair], constant=-1.0)
        return sum_of_products(level, [pair], [(-1.0, self.covering(2 * a - k, level))])


def _divided(series: Array, k: int) -> tuple[Array, Array]:
    """q and r with series = q T_k + r, for a degree below 2k. Zeros stay exactly zero."""
    quotient, rest = 2 * series[k:], series[:k].copy()
    quotient[0] = series[k]
    rest[k - np.arange(1, len(quotient))] -= series[k + 1 :]
    return quotient, chebyshev.chebtrim(rest)


def _series_at(powers: _Powers, series: Array, level: int, babies: int) -> Ciphertext:
    """The series at exactly `level`, as q1 T_k1 + q2 T_k2 + ... + a sum of baby steps."""
    pairs, multiples = [], []
    while (degree := len(series) - 1) >= babies or (degree and powers.level(degree) <= level):
        k = 1 << degree.bit_length() - 1
        quotient, series = _divided(series, k)
        if len(quotient) == 1:
            multiples.append((quotient[0], powers.covering(k, level + 1)))
        else:
            pairs.append((_series_at(powers, quotient, level + 1, babies), powers.at(k, level + 1)))
    multiples += [(c, powers.covering(k, level + 1)) for k, c in enumerate(series) if k and c]
    return sum_of_products(level + 1, pairs, multiples, series[0])


def chebyshev_series(x: Ciphertext, series: Array) -> Ciphertext:
    """sum_k series[k] T_k(x), for a degree of at least 1. The caller supplies the estimate."""
    depth = (len(series) - 1).bit_length()
    powers = _Powers(replace(x, _estimate=Estimate()))
    return _series_at(powers, series, x.level - depth, 1 << max(1, (depth + 1) // 2))


def evaluate(polynomial: Any, x: Ciphertext) -> Ciphertext:
    """A real NumPy polynomial of x, such as `Chebyshev.interpolate(np.tanh, 15)`.

    Degree d spends ceil(log2(d + 1)) levels, and a domain other than [-1, 1] one more. Outside
    its domain a polynomial of high degree is huge, and so is its error.
    """
    if not isinstance(x, Ciphertext):
        raise InputError(f"Expected a CKKS ciphertext, not a {type(x).__name__}.")
    if not hasattr(polynomial, "mapparms"):
        raise InputError(
            "Expected a NumPy polynomial, such as np.polynomial.Polynomial([0, 1, 2]), "
            f"not {polynomial!r:.60}."
        )
    if np.iscomplexobj(polynomial.coef) or not np.isfinite(polynomial.coef).all():
        raise InputError("The polynomial's coefficients must be real and finite.")
    whole = polynomial.convert(kind=Chebyshev, domain=polynomial.domain)
    # What is left of a coefficient that symmetry makes zero would cost products and change nothing.
    is_dust = np.abs(whole.coef) < 2.0**-46 * np.abs(whole.coef[1:]).max(initial=0)
    series = chebyshev.chebtrim(np.where(is_dust, 0.0, whole.coef))
    if (degree := len(series) - 1) == 0:
        return x * 0 + float(series[0])
    offset, factor = whole.mapparms()
    x._require_levels(f"A polynomial of degree {degree}", degree.bit_length() + bool(factor % 1))
    result = chebyshev_series(x if (offset, factor) == (0, 1) else x * factor + offset, series)

    # Interval arithmetic on T_k is far too loose, so the estimate looks at the polynomial itself.
    known = x._estimate.declared
    low, high = (-x._estimate.bound, x._estimate.bound) if known else whole.domain
    angles = np.linspace(0, np.pi, 32 * degree + 1)
    curve = np.cos(angles) if x.is_real or not known else np.exp(1j * angles)
    points = (low + high) / 2 + (high - low) / 2 * curve
    with np.errstate(all="ignore"):
        size, slope = (
            float(np.nan_to_num(np.abs(p(points)), nan=np.inf).max())
            for p in (whole, whole.deriv())
        )
    rounding = x.parameters._rounding_error(result.level)
    error = slope * x._estimate.error + rounding * (1 + np.abs(series) @ np.arange(degree + 1))
    estimate = Estimate(bound=1.01 * size if known else np.inf, declared=known, error=float(error))
    return result._derived("The polynomial", _estimate=estimate)
