"""Paillier's exponentiations modulo n^2, as textbooks write them."""

from functools import lru_cache

from ...kernels import Array
from ..bignum import Bignum, ciphertext_of, digits_of, each, flat, low_bits, numbers, window_table

#: The paper's choice.
_WINDOW = 4

_table = lru_cache(maxsize=4)(window_table)


class Integers(Bignum):
    """Wide integers and secret shares."""

    def paillier_multiply(self, modulus: Array, x: Array, k: Array, bits: int) -> Array:
        [n], words = numbers(modulus), len(modulus)

        def power(pair: int, k: int) -> tuple[int, int]:
            return digits_of(pow(ciphertext_of(pair, n, words), low_bits(k, bits), n * n), n)

        return each(power, (2, words), flat(x), k)

    def paillier_encrypt(self, key: Array, m: Array, a: Array, bits: int) -> Array:
        n, low, high = numbers(key[:3])
        square = n * n
        table = _table(low + high * n, square, bits, _WINDOW)

        def encrypt(m: int, a: int) -> tuple[int, int]:
            c, a = (1 + m * n) % square, low_bits(a, bits)
            for powers in table:
                a, digit = divmod(a, 2**_WINDOW)
                c = c * powers[digit - 1] % square if digit else c
            return digits_of(c, n)

        return each(encrypt, (2, key.shape[-1]), m, a)
