"""Composites that move between RNS bases, on coefficients.

With source moduli q_i of product Q, write centre(v, q) for the residue of v modulo q that lies in
[-floor(q/2), ceil(q/2)), and

    lift(x) = sum_i centre(x_i (Q/q_i)^-1, q_i) Q/q_i.

So lift(x) is congruent to x modulo Q, and is at most limbs Q/2 in size. Every step is modular
arithmetic, which lets the same cores that multiply polynomials do all of it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .basis import Array, Basis
from .dispatch import composite
from .polynomial import add, combine, intt, multiply_accumulate, ntt, scale

#: The auxiliary modulus that removes the excess multiples of Q from a lift.
GUARD = Basis((1 << 24,))


class _Map(NamedTuple):
    matrix: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]


@lru_cache(maxsize=1024)
def _digit_constants(source: Basis, factor: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    factors = source.reduce(factor * pow(source.product // q, -1, q) for q in source)
    return factors, tuple(q // 2 for q in source)


def _digits(source: Basis, x: Array, factor: int = 1) -> Array:
    """The terms centre(., q_i) of lift(factor x), each raised by floor(q_i/2) to be unsigned."""
    return scale(source, x, *_digit_constants(source, factor))


@lru_cache(maxsize=1024)
def _weights(source: Basis, target: Basis, divisor: int = 1, guarded: bool = False) -> _Map:
    """The map from `_digits` to lift / divisor. A guard limb, if there is one, weighs Q."""
    weights = [source.product // q for q in source] + [source.product] * guarded
    digits = source + GUARD if guarded else source
    excess = sum(q // 2 * weight for q, weight in zip(digits, weights, strict=True))
    inverses = [(pow(divisor, -1, p), p) for p in target]
    return _Map(
        tuple(tuple(weight * inverse % p for weight in weights) for inverse, p in inverses),
        tuple(-excess * inverse % p for inverse, p in inverses),
    )


@composite
def convert(source: Basis, target: Basis, x: Array) -> Array:
    """lift(x) in the target basis. From one limb, that is exactly its centred value."""
    return combine(source, target, _digits(source, x), *_weights(source, target))


@composite
def convert_exact(source: Basis, target: Basis, x: Array) -> Array:
    """(v + Q centre(-v/Q, m)) / m in the target basis, where v = lift(m x) and m = 2^24.

    That is centre(x, Q) whenever its size is below (1 - limbs/m) Q/2, and otherwise it may be the
    representative just beyond the other end. All moduli are odd.
    """
    digits = _digits(source, x, GUARD.product)
    matrix, offsets = _weights(source, GUARD, -source.product)
    guard = combine(source, GUARD, digits, matrix, GUARD.residues(offsets[0] + GUARD.product // 2))
    guarded = np.concatenate([digits, guard], axis=-2)
    return combine(source + GUARD, target, guarded, *_weights(source, target, GUARD.product, True))


@composite
def divide(kept: Basis, dropped: Basis, x_kept: Array, x_dropped: Array, factor: int) -> Array:
    """(factor x - lift(factor x)) / D in the kept basis, lifting from the dropped one of product D.

    That is factor x / D rounded to the nearest integer when one limb is dropped, and within
    half the number of dropped limbs of it otherwise.
    """
    digits = _digits(dropped, x_dropped, factor)
    rounding = combine(dropped, kept, digits, *_weights(dropped, kept, -dropped.product))
    factors = kept.reduce(factor * pow(dropped.product, -1, q) for q in kept)
    return add(kept, scale(kept, x_kept, factors, kept.residues(0)), rounding)


@composite
def key_switch(basis: Basis, special: Basis, x: Array, key: Array, digit_limbs: int) -> Array:
    """sum_d lift(x_d) key[d], divided by the special primes' product as in `divide`.

    x_d is the d-th run of `digit_limbs` limbs of x. The key is `[digit, 2, limb, coefficient]`
    in NTT form over basis + special. The result is `[..., 2, limb, coefficient]` coefficients.
    """
    extended, limbs = basis + special, len(basis)
    runs = [slice(start, start + digit_limbs) for start in range(0, limbs, digit_limbs)]
    digits = np.stack([convert(basis[run], extended, x[..., run, :]) for run in runs], axis=-3)
    digits = ntt(extended, digits)[..., np.newaxis, :, :, :]
    total = intt(extended, multiply_accumulate(extended, digits, key.swapaxes(0, 1)))
    if not special:
        return total
    return divide(basis, special, total[..., :limbs, :], total[..., limbs:, :], 1)
