"""The wide-integer and share primitives on gmpy2, hashlib and NumPy, for both software backends."""

import hashlib
from collections.abc import Callable, Iterable

import gmpy2
import numpy as np

from ..kernels import Array, Backend
from ..kernels.wide import WORD_BITS, from_words, to_words


def numbers(x: Array) -> list[int]:
    """The numbers of `[..., word]`, as gmpy2's integers."""
    return list(map(gmpy2.mpz, from_words(x)))


def flat(x: Array) -> Array:
    """`[..., 2, word]` as `[..., 2 word]`, so that `each` sees a ciphertext as one operand."""
    return x.reshape(*x.shape[:-2], 2 * x.shape[-1])


def ciphertext_of(pair: int, n: int, words: int) -> int:
    """The ciphertext whose digits a `flat` operand has."""
    return low_bits(pair, WORD_BITS * words) + (pair >> WORD_BITS * words) * n


def digits_of(c: int, n: int) -> tuple[int, int]:
    return divmod(c, n)[::-1]


def low_bits(x: int, bits: int) -> int:
    return x & ((1 << bits) - 1)


def each(formula: Callable[..., Iterable[int]], shape: tuple[int, ...], *operands: Array) -> Array:
    """Apply a formula to broadcast operands. What it returns fills one result of `shape`."""
    batch = np.broadcast_shapes(*(x.shape[:-1] for x in operands))
    columns = (numbers(np.broadcast_to(x, (*batch, x.shape[-1]))) for x in operands)
    results = (part for row in zip(*columns, strict=True) for part in formula(*row))
    return to_words(results, shape[-1]).reshape(*batch, *shape)


def window_table(base: int, modulus: int, bits: int, window: int) -> list[list[int]]:
    """Entry [i][d - 1] is base^(d 2^(i window)), for each nonzero digit d (SHAPER, Appendix B)."""
    table, base = [], gmpy2.mpz(base)
    for _ in range(0, bits, window):
        powers = [base]
        for _ in range(2**window - 1):
            powers.append(powers[-1] * base % modulus)
        base = powers.pop()
        table.append(powers)
    return table


class Bignum(Backend):
    def wide_multiply(self, modulus: Array, a: Array, b: Array, c: Array) -> Array:
        [m] = numbers(modulus)
        return each(lambda a, b, c: [(a * b + c) % m], modulus.shape, a, b, c)

    def wide_divide(self, modulus: Array, a: Array, b: Array, c: Array) -> Array:
        [m], bits = numbers(modulus), WORD_BITS * len(modulus)

        def divide(a: int, b: int, c: int) -> tuple[int, int]:
            quotient, remainder = divmod(a * b + c, m)
            return remainder, low_bits(quotient, bits)

        return each(divide, (2, len(modulus)), a, b, c)

    def wide_reduce(self, modulus: Array, low: Array, high: Array) -> Array:
        [m] = numbers(modulus)
        bits = m.bit_length()

        def reduce(low: int, high: int) -> list[int]:
            return [(low_bits(high, bits) << bits | low_bits(low, bits)) % m]

        return each(reduce, modulus.shape, low, high)

    def wide_select(self, x: Array, bit: int, if_zero: Array, if_one: Array) -> Array:
        word, place = divmod(bit, WORD_BITS)
        return np.where(x[..., word : word + 1] >> place & 1, if_one, if_zero)

    def wide_power(self, modulus: Array, base: Array, exponent: Array, bits: int) -> Array:
        [m] = numbers(modulus)
        return each(lambda x, e: [pow(x, low_bits(e, bits), m)], modulus.shape, base, exponent)

    def paillier_negate(self, modulus: Array, x: Array) -> Array:
        [n], words = numbers(modulus), len(modulus)

        def invert(pair: int) -> tuple[int, int]:
            try:
                return digits_of(gmpy2.invert(ciphertext_of(pair, n, words), n * n), n)
            except ZeroDivisionError:
                return 0, 0

        return each(invert, (2, words), flat(x))

    def share_generate(self, seed: Array, count: int) -> Array:
        output = hashlib.shake_256(seed.astype("<u8").tobytes()).digest(8 * count)
        return np.frombuffer(bytearray(output), "<u8")

    def share_add(self, a: Array, b: Array) -> Array:
        return np.asarray(np.add(a, b, dtype=np.uint64))

    def share_multiply(self, a: Array, b: Array) -> Array:
        return np.asarray(np.multiply(a, b, dtype=np.uint64))
