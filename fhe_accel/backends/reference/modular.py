"""Exact arithmetic on 64-bit words, compiled by Numba.

A modulus is odd or a power of two, and zero stands for 2^64.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit

from ...kernels import Array

#: Inside compiled code, every number is a `uint64`.
Word = Any

_ZERO, _ONE, _HALF, _LOW = np.uint64(0), np.uint64(1), np.uint64(32), np.uint64(2**32 - 1)


@lru_cache(maxsize=1024)
def constants(modulus: int) -> tuple[Word, Word, Word]:
    """q, and for Montgomery's method 1/q mod 2^64 and 2^128 mod q."""
    inverse = pow(modulus, -1, 2**64) if modulus % 2 else 0
    return np.uint64(modulus % 2**64), np.uint64(inverse), np.uint64(2**128 % modulus)


@njit(cache=True)
def _subtract(a: Word, b: Word, q: Word) -> Word:
    return a - b + (q if a < b else _ZERO)


@njit(cache=True)
def _add(a: Word, b: Word, q: Word) -> Word:
    return _subtract(a, q - b, q)


@njit(cache=True)
def _high_word(a: Word, b: Word) -> Word:
    """floor(a b / 2^64), by schoolbook multiplication of halves."""
    first = (a >> _HALF) * (b & _LOW) + ((a & _LOW) * (b & _LOW) >> _HALF)
    second = (a & _LOW) * (b >> _HALF) + (first & _LOW)
    return (a >> _HALF) * (b >> _HALF) + (first >> _HALF) + (second >> _HALF)


@njit(cache=True)
def _montgomery(a: Word, b: Word, q: Word, inverse: Word) -> Word:
    """a b / 2^64 mod q."""
    return _subtract(_high_word(a, b), _high_word(a * b * inverse, q), q)


@njit(cache=True)
def _multiply(a: Word, b: Word, q: Word, inverse: Word, square: Word) -> Word:
    """a b mod q, for any word a and b < q."""
    if q & _ONE == _ZERO:
        return a * b & (q - _ONE)
    if a | q <= _LOW:
        # Far quicker than %. The quotient is below 2^32, so its estimate is off by one at most.
        estimate = np.int64(np.int64(a) * (np.int64(b) * (1 / np.int64(q))))
        rest = a * b - np.uint64(estimate) * q
        return min(rest, rest + q, rest - q)
    return _montgomery(_montgomery(a, b, q, inverse), square, q, inverse)


@njit(cache=True, nogil=True)
def add(a: Array, b: Array, negate: bool, q: Word) -> None:
    """a += b, or a -= b."""
    for i in range(len(a)):
        a[i] = _subtract(a[i], b[i], q) if negate else _add(a[i], b[i], q)


@njit(cache=True, nogil=True)
def multiply_add(total: Array, a: Array, b: Array, q: Word, inverse: Word, square: Word) -> None:
    """total += a b."""
    for i in range(len(total)):
        total[i] = _add(total[i], _multiply(a[i], b[i], q, inverse, square), q)


@njit(cache=True, nogil=True)
def scale_add(total: Array, a: Array, b: Word, q: Word, inverse: Word, square: Word) -> None:
    """total += a b, for one number b."""
    for i in range(len(total)):
        total[i] = _add(total[i], _multiply(np.uint64(a[i]), b, q, inverse, square), q)


@njit(cache=True, nogil=True)
def ntt(x: Array, twiddles: Array, q: Word, inverse: Word, square: Word) -> None:
    """Cooley-Tukey butterflies on each row, in place, from natural to bit-reversed order."""
    groups, span = 1, x.shape[1] // 2
    while span:
        pairs = x.reshape(x.size // (2 * span), 2, span)
        for group in range(len(pairs)):
            w = twiddles[groups + (group & groups - 1)]
            for i in range(span):
                a, b = pairs[group, 0, i], _multiply(pairs[group, 1, i], w, q, inverse, square)
                pairs[group, 0, i], pairs[group, 1, i] = _add(a, b, q), _subtract(a, b, q)
        groups, span = 2 * groups, span // 2


@njit(cache=True, nogil=True)
def intt(x: Array, twiddles: Array, q: Word, inverse: Word, square: Word) -> None:
    """Gentleman-Sande butterflies that undo `ntt`, but for a factor N."""
    groups, span = x.shape[1] // 2, 1
    while groups:
        pairs = x.reshape(x.size // (2 * span), 2, span)
        for group in range(len(pairs)):
            # This is -1 over the forward twiddle, so the difference is taken as b - a.
            w = twiddles[2 * groups - 1 - (group & groups - 1)]
            for i in range(span):
                a, b = pairs[group, 0, i], pairs[group, 1, i]
                pairs[group, 0, i] = _add(a, b, q)
                pairs[group, 1, i] = _multiply(_subtract(b, a, q), w, q, inverse, square)
        groups, span = groups // 2, 2 * span
