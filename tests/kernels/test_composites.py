"""Each composite against its documented formula, on Python integers."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fhe_accel as fa
from fhe_accel import kernels
from fhe_accel.kernels import Basis, dispatch
from fhe_accel.testing import schoolbook, strategies


def rings(first, second):
    primes = fa.ntt_primes(8, first + second)
    return fa.Ring(8, primes[: len(first)]), fa.Ring(8, primes[len(first) :])


PAIRS = [
    rings([30, 29, 20], [30, 17]),
    rings([30], [12, 30]),
    rings([61, 31], [32]),
    rings([20], [50]),
]
each_pair = pytest.mark.parametrize(("source", "target"), PAIRS, ids=["30", "one", "down", "up"])


def centre(value, modulus):
    return (value + modulus // 2) % modulus - modulus // 2


def lift(value, moduli):
    whole = math.prod(moduli)
    return sum(centre(value * pow(whole // q, -1, q), q) * (whole // q) for q in moduli)


@each_pair
@given(data=st.data())
def test_conversions(backend, source, target, data):
    x = data.draw(strategies.polynomials(source))
    values, whole, guard = source.to_integers(x), source.basis.product, 2**24
    converted = kernels.convert(source.basis, target.basis, x)
    assert converted.tolist() == target.from_integers(lift(values, source.moduli)).tolist()

    scaled = lift(guard * values, source.moduli)
    exact = (scaled + whole * centre(-scaled * pow(whole, -1, guard), guard)) // guard
    converted = kernels.convert_exact(source.basis, target.basis, x)
    assert converted.tolist() == target.from_integers(exact).tolist()
    assert all((exact == values) | (abs(values) > 0.4999 * whole))


@each_pair
@given(data=st.data(), factor=st.integers(1, 2**70))
def test_divide(backend, source, target, data, factor):
    both = fa.Ring(8, target.moduli + source.moduli)
    x, kept = data.draw(strategies.polynomials(both, (2,))), len(target.moduli)
    values = factor * both.to_integers(x)
    expected = (values - lift(values, source.moduli)) // source.basis.product
    result = kernels.divide(target.basis, source.basis, x[:, :kept], x[:, kept:], factor)
    assert result.tolist() == target.from_integers(expected).tolist()


@pytest.mark.parametrize("digit_limbs", [1, 2, 3])
@pytest.mark.parametrize(
    "sizes", [([30, 25, 30], [30, 28]), ([30, 25, 30], []), ([45, 30, 20], [60])]
)
def test_key_switch(backend, sizes, digit_limbs):
    primes = fa.ntt_primes(8, sizes[0] + sizes[1])
    ring, extended, special = fa.Ring(8, primes[:3]), fa.Ring(8, primes), primes[3:]
    runs = [ring.moduli[i : i + digit_limbs] for i in range(0, 3, digit_limbs)]
    x, key = ring.random(2, seed=1), extended.random(len(runs), 2, seed=2)
    total = 0
    for run, entry in zip(runs, key, strict=True):
        digit = extended.from_integers(lift(ring.to_integers(x), run))
        total += extended.to_integers(schoolbook(digit[:, None], entry, primes))
    expected = (total - lift(total, special)) // math.prod(special)
    result = kernels.key_switch(ring.basis, extended.basis[3:], x, extended.ntt(key), digit_limbs)
    assert result.tolist() == ring.from_integers(expected).tolist()


@pytest.mark.parametrize("terms", [1, 8, 9, 33])
@pytest.mark.parametrize("bits", [30, 32, 62])
def test_long_sums_of_the_largest_products(backend, terms, bits):
    ring = fa.Ring(32, fa.ntt_primes(32, [bits]))
    a = np.full((terms, 2, 1, 32), ring.moduli[0] - 1, ring.dtype)
    assert (kernels.multiply_accumulate(ring.basis, a[:, 0], a[:, 1]) == terms).all()
    assert kernels.tensor(ring.basis, a, a)[:, 0, 0].tolist() == [terms, 2 * terms, terms]


@given(data=st.data())
def test_tensor(backend, data):
    ring = PAIRS[0][0]
    a, b = data.draw(strategies.polynomials(ring, (2, 3, 2))), ring.random(3, 2, seed=1)
    (a0, a1), (b0, b1) = (np.moveaxis(x.astype(object), -3, 0) for x in (a, b))
    expected = np.stack([a0 * b0, a0 * b1 + a1 * b0, a1 * b1], axis=-3).sum(axis=1)
    assert (
        kernels.tensor(ring.basis, a, b).tolist()
        == (expected % np.array(ring.moduli, object)[:, None]).tolist()
    )


@pytest.mark.parametrize("moduli", [[65537], fa.ntt_primes(32, [30]), [193, 257]])
@given(data=st.data(), count=st.integers(0, 5))
def test_from_roots(backend, moduli, data, count):
    ring = fa.Ring(32, moduli)
    roots = data.draw(strategies.polynomials(ring, (5,)))[:count]
    coefficients = kernels.from_roots(ring.basis, roots).astype(object)
    for y in range(count + 1):
        value = sum(c * y**k for k, c in enumerate(coefficients))
        product = math.prod(y - root for root in roots.astype(object))
        assert not ((value - product) % np.array(moduli, object)[:, None]).any()


def test_a_users_kernel_is_never_mistaken_for_ours(backend, monkeypatch):
    with pytest.raises(fa.InputError, match="built-in kernel"):

        @kernels.composite
        def rotate(basis, x):
            return x

    monkeypatch.setattr(dispatch, "KERNELS", dict(dispatch.KERNELS))

    @kernels.composite
    def stack(basis, x):
        return kernels.add(basis, x, x)

    assert stack(Basis((97,)), np.array([[1, 50]], np.uint32)).tolist() == [[2, 3]]


def test_a_bad_modulus_or_operand_is_named():
    for modulus in (0, -7, 6, np.int64(7), 2**64 + 1, 17.0):
        with pytest.raises(fa.ParameterError, match="Python int from 2"):
            Basis((17, modulus))
    with pytest.raises(fa.InputError, match="NumPy arrays"):
        kernels.add(Basis((17,)), [[1]], [[2]])
