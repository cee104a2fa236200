"""Paillier's operations, on arithmetic no wider than n (Liang et al., Section 3.3.3).

A ciphertext c < n^2 is held as `[..., 2, word]`: its two digits in base n, lowest first. So whoever
lacks p and q can still compute modulo n^2 on a multiplier as wide as n. A key is `[row, word]`.
"""

from enum import IntEnum

import numpy as np

from .basis import Array
from .dispatch import composite, primitive
from .placeholder import placeholder
from .wide import batch_of, constant, wide_divide, wide_multiply, wide_power, wide_select


class Row(IntEnum):
    """The numbers of a key. A public key has the first three. Each of q's follows p's."""

    N = 0
    BASE_LOW = 1  # The digits of h_s.
    BASE_HIGH = 2
    P_SQUARED = 3
    Q_SQUARED = 4
    BASE_P = 5  # h_s mod p^2.
    BASE_Q = 6
    JOIN_P = 7  # -p^-2 mod q^2.
    JOIN_Q = 8  # p^-2 mod q^2.
    ORDER_P = 9  # p - 1.
    ORDER_Q = 10
    FACTOR_P = 11  # -q^-2 mod p.
    FACTOR_Q = 12
    OFFSET = 13  # -FACTOR_P floor(q / p) mod n.
    LAMBDA = 14
    LAMBDA_INVERSE = 15


def _digits(x: Array) -> tuple[Array, Array]:
    return x[..., 0, :], x[..., 1, :]


def _joined(low: Array, high: Array) -> Array:
    return np.stack(np.broadcast_arrays(low, high), axis=-2)


@composite
def paillier_add(n: Array, x: Array, y: Array) -> Array:
    """x y mod n^2 (CCAdd)."""
    (x0, x1), (y0, y1) = _digits(x), _digits(y)
    low, carry = _digits(wide_divide(n, x0, y0, constant(0, len(n))))
    return _joined(low, wide_multiply(n, x1, y0, wide_multiply(n, x0, y1, carry)))


@composite
def paillier_add_plain(n: Array, x: Array, m: Array) -> Array:
    """x (1 + m n) mod n^2 (PCAdd). The low digit does not change, so this hides nothing."""
    x0, x1 = _digits(x)
    return _joined(x0, wide_multiply(n, x0, m, x1))


@composite
def paillier_shift(n: Array, x: Array, bits: int) -> Array:
    """x^(2^bits) mod n^2 for bits >= 1: the PCMult that packing needs, by squarings alone."""
    for _ in range(bits):
        x = paillier_add(n, x, x)
    return x


@composite
def paillier_multiply(n: Array, x: Array, k: Array, bits: int) -> Array:
    """x^e mod n^2, where e is the lowest `bits` bits of k, at least one (PCMult)."""
    power = _joined(constant(1, len(n)), constant(0, len(n)))
    for bit in reversed(range(bits)):
        square = paillier_add(n, power, power)
        power = wide_select(k[..., np.newaxis, :], bit, square, paillier_add(n, square, x))
    return power


@primitive
def paillier_negate(n: Array, x: Array) -> Array:
    """x^-1 mod n^2, or 0 if x has no inverse."""
    return placeholder((*batch_of(n, x), len(n)), np.uint64)


@composite
def paillier_encrypt(key: Array, m: Array, a: Array, bits: int) -> Array:
    """(1 + m n) h_s^a mod n^2 (Eq. 8), where a has `bits` bits, half as many as n."""
    n, base = key[Row.N], key[Row.BASE_LOW : Row.BASE_HIGH + 1]
    return paillier_add_plain(n, paillier_multiply(n, base, a, bits), m)


def _recombine(key: Array, modulo_p: Array, modulo_q: Array) -> Array:
    """The digits of the number that has these residues modulo p^2 and q^2 (Eq. 10)."""
    square, zero = key[Row.Q_SQUARED], constant(0, key.shape[-1])
    negative = wide_multiply(square, modulo_p, key[Row.JOIN_P], zero)
    lift = wide_multiply(square, modulo_q, key[Row.JOIN_Q], negative)
    return wide_divide(key[Row.N], lift, key[Row.P_SQUARED], modulo_p)


@composite
def paillier_encrypt_crt(key: Array, m: Array, a: Array, bits: int) -> Array:
    """The same number as `paillier_encrypt`, from a secret key (Eq. 9 and 10)."""
    zero, one, halves = constant(0, key.shape[-1]), constant(1, key.shape[-1]), []
    for prime in (0, 1):
        square = key[Row.P_SQUARED + prime]
        noise = wide_power(square, key[Row.BASE_P + prime], a, bits)
        halves.append(wide_multiply(square, noise, wide_multiply(square, m, key[Row.N], one), zero))
    return _recombine(key, *halves)


def _half_power(key: Array, prime: int, x: Array, exponent: int, bits: int) -> Array:
    """x to the power in the key's row `exponent`, modulo p^2 or q^2."""
    square, (x0, x1) = key[Row.P_SQUARED + prime], _digits(x)
    return wide_power(square, wide_multiply(square, x1, key[Row.N], x0), key[exponent], bits)


@composite
def paillier_decrypt(key: Array, x: Array, bits: int) -> Array:
    """The plaintext modulo n, by Paillier's own CRT method. p and q have `bits` bits.

    x^(p-1) mod p^2 is 1 + p L, where L = -m q mod p. Times n / p^2 and rounded down, that is
    q L + floor(q / p), which is -m q^2 modulo p and, but for the last term, 0 modulo q.
    """
    n, zero = key[Row.N], constant(0, key.shape[-1])
    m: Array = key[Row.OFFSET]
    for prime in (0, 1):
        power = _half_power(key, prime, x, Row.ORDER_P + prime, bits)
        _, scaled = _digits(wide_divide(key[Row.P_SQUARED + prime], power, n, zero))
        m = wide_multiply(n, scaled, key[Row.FACTOR_P + prime], m)
    return m


@composite
def paillier_decrypt_mdiv(key: Array, x: Array, bits: int) -> Array:
    """The plaintext modulo n by the paper's program (Eq. 11 to 15), which takes twice as long.

    The paper's listing subtracts and compares c_p and c_q where d_p and d_q are meant. With d_p as
    MDIV's addend, the quotient is (d - 1) / n exactly, and the listing's branch is not needed.
    """
    halves = (_half_power(key, prime, x, Row.LAMBDA, 2 * bits) for prime in (0, 1))
    _, quotient = _digits(_recombine(key, *halves))
    return wide_multiply(key[Row.N], quotient, key[Row.LAMBDA_INVERSE], constant(0, key.shape[-1]))
