import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel.numbers import negacyclic_root
from fhe_accel.testing import schoolbook, strategies

SMALL = fa.Ring(64, fa.ntt_primes(64, [30, 14, 31, 32]))
WIDE = fa.Ring(8, [*fa.ntt_primes(8, [62, 33, 20]), fa.GOLDILOCKS])


def column(ring):
    return np.array(ring.moduli, object)[:, None]


@pytest.mark.parametrize("ring", [SMALL, WIDE], ids=["32", "64"])
@given(data=st.data())
def test_product_is_negacyclic(backend, ring, data):
    a, b = data.draw(strategies.polynomial_pairs(ring))
    assert_array_equal(ring.multiply(a, b), schoolbook(a, b, ring.moduli))


def test_x7_times_x_is_minus_one(backend):
    product = fa.Ring(8, moduli=[17]).multiply([[0] * 7 + [1]], [[0, 1] + [0] * 6])
    assert product.tolist() == [[16] + [0] * 7]


@given(data=st.data())
def test_ntt_is_evaluation_in_bit_reversed_order(backend, data):
    ring = data.draw(strategies.rings(degrees=[8]))
    a = data.draw(strategies.polynomials(ring))
    for q, coefficients, values in zip(ring.moduli, a.tolist(), ring.ntt(a), strict=True):
        points = [pow(negacyclic_root(q, 8), 2 * k + 1, q) for k in (0, 4, 2, 6, 1, 5, 3, 7)]
        assert values.tolist() == [
            sum(c * x**i for i, c in enumerate(coefficients)) % q for x in points
        ]
    assert_array_equal(ring.intt(ring.ntt(a)), a)


@pytest.mark.parametrize("moduli", [[2], [2**32], [2**16, 17], [2**33], [2**64, 17], WIDE.moduli])
@given(data=st.data())
def test_pointwise_operations(backend, moduli, data):
    ring = fa.Ring(8, moduli)
    a, b = data.draw(strategies.polynomials(ring, (2,))), data.draw(strategies.polynomials(ring))
    x, y, q = a.astype(object), b.astype(object), column(ring)
    for result, expected in [
        (ring.add(a, b), x + y),
        (ring.subtract(b, a), y - x),
        (ring.multiply_pointwise(a, b), x * y),
    ]:
        assert result.dtype == (np.uint32 if max(moduli) <= 2**32 else np.uint64)
        assert result.tolist() == (expected % q).tolist()


@given(strategies.polynomials(WIDE), st.integers(-20, 20))
def test_automorphism_substitutes_a_power(backend, a, half):
    exponent, expected = 2 * half + 1, np.zeros(a.shape, object)
    for i in range(8):
        expected[:, i * exponent % 8] = a[:, i].astype(object) * (-1) ** (i * exponent // 8 % 2)
    assert WIDE.automorphism(a, exponent).tolist() == (expected % column(WIDE)).tolist()


def test_views_batches_and_empty_batches(backend):
    a = SMALL.random(3, 2, seed=1)
    before = a.copy()
    for view in (a[::-1, ::2], np.asfortranarray(a), a[..., ::-1], a.astype(">u8"), a[:0]):
        expected = schoolbook(view, a[0, 0], SMALL.moduli)
        assert_array_equal(SMALL.multiply(view, a[0, 0]), expected)
    assert_array_equal(a, before)


def test_integers_of_any_size_and_sign():
    values = [-1, 0, 2**90, -(2**70), 2**63, 5, 6, 7]
    assert WIDE.to_integers(WIDE.from_integers(values)).tolist() == values
    assert WIDE.from_integers(values)[:, 0].tolist() == [q - 1 for q in WIDE.moduli]
    mixed = [[2**64 - 1, 1, 0, 0, 0, 0, 0, 0]]
    assert fa.Ring(8, [2**64]).add(mixed, mixed).tolist()[0][:2] == [2**64 - 2, 2]


@pytest.mark.parametrize(
    ("degree", "moduli", "cause"),
    [
        (12, [73], "power of two"),
        (8, [19], "1 modulo 16"),
        (8, [33], "neither a prime"),
        (8, [17, 17], "coprime"),
        (8, [], "at least one"),
        (8, 17, "list of integers"),
        (8, [17.0], "must be an integer"),
        (8, [2**65], "at most"),
    ],
)
def test_bad_rings(degree, moduli, cause):
    with pytest.raises(fa.ParameterError, match=cause):
        fa.Ring(degree, moduli)


@pytest.mark.parametrize(
    ("operand", "cause"),
    [
        (np.array([[0] * 7 + [17]], np.uint32), r"17 at index \[0, 7\]"),
        ([[-1] + [0] * 7], "outside 0 to 16"),
        ([[0.5] * 8], "integers"),
        ([0] * 8, "shape"),
        ([[0] * 8, [0]], "rectangular"),
        (np.zeros((3, 1, 8), int), "do not broadcast"),
    ],
)
def test_bad_operands(operand, cause):
    with pytest.raises(fa.InputError, match=cause):
        fa.Ring(8, [17]).add(np.zeros((2, 1, 8), int), operand)


def test_operations_that_a_ring_lacks():
    with pytest.raises(fa.ParameterError, match="need prime moduli"):
        fa.Ring(8, [256]).ntt([[0] * 8])
    with pytest.raises(fa.InputError, match="odd exponent"):
        SMALL.automorphism(SMALL.random(), 2)
