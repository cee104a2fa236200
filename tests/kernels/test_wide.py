"""The wide-integer kernels against Python's integers."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fhe_accel as fa
from fhe_accel.backends.native import Native
from fhe_accel.kernels import paillier as kernels
from fhe_accel.kernels import wide
from fhe_accel.kernels.wide import constant, from_words, to_words, words_for
from fhe_accel.schemes import paillier


def digits(values, n):
    words = words_for(n.bit_length())
    return to_words((d for c in values for d in (c % n, c // n)), words).reshape(-1, 2, words)


def joined(x, n):
    numbers = from_words(x)
    return [low + high * n for low, high in zip(numbers[::2], numbers[1::2], strict=True)]


@given(st.integers(3, 2**200), st.lists(st.integers(0, 2**256 - 1), min_size=3, max_size=3))
def test_primitives(backend, m, operands):
    a, b, c = operands
    modulus, *words = (constant(x, 4) for x in (m, a, b, c))
    quotient, remainder = divmod(a * b + c, m)
    assert from_words(wide.wide_multiply(modulus, *words)) == [remainder]
    assert from_words(wide.wide_divide(modulus, *words)) == [remainder, quotient % 2**256]
    assert from_words(wide.wide_power(modulus, *words[:2], 70)) == [pow(a, b % 2**70, m)]
    top = 1 << m.bit_length()
    assert from_words(wide.wide_reduce(modulus, *words[:2])) == [(b % top * top + a % top) % m]


@pytest.mark.parametrize(
    "bits", [2, 63, 64, 65, 256, 257, 1000, 1024, 1536, 2048, 2304, 3072, 8192]
)
@pytest.mark.parametrize("shape", ["full", "sparse", "random"])
def test_arithmetic_modulo_a_square(backend, bits, shape):
    """Moduli just under a power of 2^64 need every correction of Montgomery's method."""
    draw = random.Random(bits)
    n = {"full": 2**bits - 1, "sparse": 0, "random": draw.getrandbits(bits)}[shape]
    n |= 1 << bits - 1 | 1
    square, modulus = n * n, constant(n, words_for(bits))
    values = [0, 1, n - 1, n, square - n, square - 1, *(draw.randrange(square) for _ in range(6))]
    x = digits(values, n)
    products = kernels.paillier_add(modulus, x[:, np.newaxis], x)
    assert joined(products, n) == [a * b % square for a in values for b in values]
    exponents = [draw.getrandbits(128) for _ in values[2:]] + [0, 1]
    powers = kernels.paillier_multiply(modulus, x, to_words(exponents, 2), 100)
    assert joined(powers, n) == [
        pow(*p, square) for p in zip(values, (e % 2**100 for e in exponents), strict=True)
    ]
    assert joined(kernels.paillier_shift(modulus, x, 9), n) == [pow(c, 512, square) for c in values]
    inverses = [pow(c, -1, square) if math.gcd(c, n) == 1 else 0 for c in values]
    assert joined(kernels.paillier_negate(modulus, x), n) == inverses


@pytest.mark.parametrize("ones", [1, 7, 25, 60, 150, 700])
def test_every_window_size_of_the_native_power(ones):
    draw = random.Random(ones)
    n, exponent = 2**127 - 1, sum(1 << bit for bit in draw.sample(range(700), ones))
    with fa.use_backend("native"):
        power = kernels.paillier_multiply(
            constant(n, 2), digits([7], n), constant(exponent, 11), 700
        )
    assert joined(power, n) == [pow(7, exponent, n * n)]


@pytest.mark.parametrize("bits", [64, 130, 256])
def test_each_composite_and_its_definition_give_the_textbook_number(backend, bits):
    keys = paillier.keygen(paillier.Parameters(bits=bits, allow_insecure=True), seed=bits)
    (p, q), n, key, half = keys.secret.primes(), keys.public.n, keys.secret._rows, bits // 2
    # The paper's decryption branches on whether p divides the plaintext.
    plaintexts = [0, 1, p, 2 * p, q, n - 1, n // 3]
    exponents = [0, 1, 2**half - 1, 2**half, 12345, q, 2**192 - 1]
    m, a = to_words(plaintexts, key.shape[1]), to_words(exponents, 3)
    expected = [
        (1 + value * n) * pow(keys.public.base, e % 2**half, n * n) % (n * n)
        for value, e in zip(plaintexts, exponents, strict=True)
    ]
    x = digits(expected, n)
    for kernel, operands, result in [
        (kernels.paillier_encrypt, (keys.public._rows, m, a, half), x),
        (kernels.paillier_encrypt_crt, (key, m, a, half), x),
        (kernels.paillier_decrypt, (key, x, half), m),
        (kernels.paillier_decrypt_mdiv, (key, x, half), m),
        (
            kernels.paillier_multiply,
            (key[0], x, a[4], 14),
            digits([pow(c, 12345, n * n) for c in expected], n),
        ),
        (
            wide.wide_power,
            (key[0], m, a[4], 14),
            to_words([pow(v, 12345, n) for v in plaintexts], len(key[0])),
        ),
    ]:
        np.testing.assert_array_equal(kernel(*operands), result)
        np.testing.assert_array_equal(kernel.expand(Native(), operands), result)
