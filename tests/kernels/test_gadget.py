"""The gadget, LWE and rotation kernels against formulas on Python integers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel import kernels
from fhe_accel.backends.native import cpu_paths
from fhe_accel.kernels import Basis
from fhe_accel.kernels.gadget import (
    Gadget,
    decompose,
    external_product,
    gadget_product,
    multiply_monomial,
    substitution,
)
from fhe_accel.kernels.lwe import extract_sample, lwe_key_switch, round_to_modulus
from fhe_accel.kernels.rotation import accumulate_ap, accumulate_ginx, blind_rotate
from fhe_accel.ring.sampling import Stream
from fhe_accel.ring.values import centred_integers

N = 32


def primes(*bits):
    return Basis(fa.ntt_primes(N, bits))


GADGETS = {
    "exact": Gadget(primes(27), 9, 3),
    "approximate": Gadget(primes(30), 8, 2, 14),
    "binary": Gadget(primes(12), 1, 12),
    "32 bits": Gadget(primes(32), 11, 3),
    "wide": Gadget(primes(62), 21, 3),
    "limbs": Gadget(primes(27, 26, 27), 14, 2),
    "mixed limbs": Gadget(primes(40, 25), 10, 4),
    "torus": Gadget(Basis((1 << 32,)), 6, 4, 8),
}
gadgets = pytest.mark.parametrize("gadget", GADGETS.values(), ids=list(GADGETS))


@pytest.fixture(params=["reference", *(f"native:{path}" for path in cpu_paths())], autouse=True)
def software(request):
    with fa.use_backend(request.param, check=request.param != "reference"):
        yield


def uniform(basis, *batch, degree=N, seed=1):
    """Random residues, the first few of which are the ends of the centred and plain ranges."""
    x = Stream.root(seed).derive(*batch).uniform(basis, batch, degree)
    for limb, q in enumerate(basis):
        x[..., limb, :4] = [0, q - 1, q // 2, (q // 2 + 1) % q][:degree]
    return x


def negacyclic(a, b):
    full = np.convolve(np.array(a, object), np.array(b, object))
    return full[:N] - np.append(full[N:], 0)


def monomial(exponent):
    return [(j == exponent % N) * (-1) ** (exponent // N % 2) for j in range(N)]


def residues(basis, integers):
    return np.stack([np.array(integers, object) % q for q in basis], axis=-2).astype(basis.dtype)


def noiseless_rgsw(gadget, message):
    """With zero errors, so that a product is the ciphertext times the message, exactly."""
    rows = np.zeros((2, len(gadget), 2, len(gadget.basis), N), gadget.basis.dtype)
    for part in range(2):
        for digit, weights in enumerate(gadget.weights):
            for limb, (q, weight) in enumerate(zip(gadget.basis, weights, strict=True)):
                rows[part, digit, part, limb] = [m * weight % q for m in message]
    return gadget.to_key_form(rows.reshape(-1, *rows.shape[2:]))


@gadgets
def test_digits_are_small_and_sum_to_the_rounded_value(gadget):
    x = uniform(gadget.basis, 3)
    digits = centred_integers(gadget.transform, decompose(gadget, x))
    assert abs(digits).max() <= 1 << gadget.digit_bits - 1
    for limb, q in enumerate(gadget.basis):
        total = sum(digits[:, d] * weights[limb] for d, weights in enumerate(gadget.weights))
        error = (total - x[:, limb].astype(object) + q // 2) % q - q // 2
        assert abs(error).max() <= (1 << gadget.skipped_bits) // 2


@gadgets
def test_gadget_product_is_a_sum_of_schoolbook_products(gadget):
    basis = gadget.basis
    x, key = uniform(basis, 2), uniform(basis, 2 * len(gadget), 2, seed=2)
    digits = centred_integers(gadget.transform, decompose(gadget, x)).reshape(-1, N)
    entries = centred_integers(basis, key)
    expected = [sum(map(negacyclic, digits, entries[:, part])) for part in range(2)]
    result = gadget.to_coefficients(gadget_product(gadget, x, gadget.to_key_form(key)))
    assert_array_equal(result, residues(basis, expected))


@gadgets
def test_monomials_wrap_with_a_sign(gadget):
    x, exponents = uniform(gadget.basis), [0, 1, N - 1, N, N + 5, 2 * N, -3]
    expected = [negacyclic(centred_integers(gadget.basis, x), monomial(e)) for e in exponents]
    result = multiply_monomial(gadget.basis, x, np.array(exponents))
    assert_array_equal(result, residues(gadget.basis, expected))


@gadgets
def test_operands_broadcast_as_if_taken_one_by_one(gadget):
    x = uniform(gadget.basis, 3, 1, 2)
    keys = uniform(gadget.transform, 2, 2 * len(gadget), 2)
    together = external_product(gadget, x, keys)
    for i, j in np.ndindex(3, 2):
        assert_array_equal(together[i, j], external_product(gadget, x[i, 0], keys[j]))
    assert substitution(gadget, x, 5, keys[0, : len(gadget)]).shape == x.shape
    assert external_product(gadget, x[:0], keys).shape == (0, *together.shape[1:])


@pytest.mark.parametrize("name", [name for name in GADGETS if not GADGETS[name].skipped_bits])
def test_blind_rotation_multiplies_by_the_hidden_monomial(name):
    gadget, secret = GADGETS[name], [1, -1, 0, 1]
    bits = [noiseless_rgsw(gadget, [bit] + [0] * (N - 1)) for bit in (0, 1)]
    keys = np.array([[bits[s == 1], bits[s == -1]] for s in secret])
    x, exponents = uniform(gadget.basis, 2, 2), np.array([[3, 40, 9, 0], [63, 32, 1, 17]])
    result = gadget.to_coefficients(
        blind_rotate(gadget, gadget.to_working_form(x), exponents, keys)
    )
    assert_array_equal(result, multiply_monomial(gadget.basis, x, (exponents @ secret)[:, None]))


def test_blind_rotation_on_the_torus_is_right_up_to_the_skipped_bits():
    gadget = GADGETS["torus"]
    keys = np.array([[noiseless_rgsw(gadget, [bit] + [0] * (N - 1))] for bit in (1, 0, 1)])
    x = uniform(gadget.basis, 2)
    result = blind_rotate(gadget, x, np.array([5, 11, 30]), keys)
    error = kernels.subtract(gadget.basis, result, multiply_monomial(gadget.basis, x, np.array(35)))
    assert 0 < abs(centred_integers(gadget.basis, error)).max() <= 1 << gadget.skipped_bits


@pytest.mark.parametrize("name", ["exact", "wide", "limbs"])
@pytest.mark.parametrize("method", ["ap", "ginx"])
def test_accumulation_rotates_the_flat_polynomial_by_the_phase(name, method):
    gadget, secret, q, radix = GADGETS[name], [1, -1, 0], 16, 5
    lwe, step = uniform(Basis((q,)), 9, degree=9)[..., 5:], 2 * N // q
    if method == "ap":
        powers = [[[v * radix**j * s for v in range(radix)] for j in range(2)] for s in secret]
        messages = np.array([monomial(step * p) for p in np.ravel(powers).tolist()], object)
        shape, kernel = (3, 2, radix), accumulate_ap
    else:
        messages = [[int(s == sign)] + [0] * (N - 1) for s in secret for sign in (1, -1)]
        shape, kernel = (3, 2), accumulate_ginx
    keys = np.array([noiseless_rgsw(gadget, message) for message in messages])
    result = kernel(gadget, lwe, keys.reshape(*shape, *keys.shape[1:]), q, -77)
    phases = (lwe[:, 0].astype(int) @ [1, *secret]).tolist()
    expected = [[negacyclic([-77] * N, monomial(step * p)), [0] * N] for p in phases]
    assert_array_equal(gadget.to_coefficients(result), residues(gadget.basis, expected))


def test_an_extracted_sample_has_the_constant_term_as_its_phase():
    basis, secret = primes(27), Stream.root(3).ternary((N,)).tolist()
    x = uniform(basis, 2)
    phase = int(x[0, 0, 0]) + negacyclic(x[1, 0].tolist(), secret)[0]
    assert (extract_sample(basis, x)[0].astype(object) @ [1, *secret] - phase) % basis.product == 0


@pytest.mark.parametrize(("q", "p"), [(134215681, 1 << 15), ((1 << 54) - 77823, 4096), (32, 8)])
def test_modulus_switch_rounds_to_nearest(q, p):
    x = uniform(Basis((q,)))
    expected = [(2 * p * word + q) // (2 * q) % p for word in x[0].tolist()]
    assert round_to_modulus(Basis((q,)), Basis((p,)), x)[0].tolist() == expected


@pytest.mark.parametrize("multiples", [1, 8])
@pytest.mark.parametrize("q", [1 << 16, 1 << 32, 65521, (1 << 60) - 93])
def test_a_noiseless_lwe_key_switch_keeps_the_phase(q, multiples):
    gadget = Gadget.covering(Basis((q,)), 4)
    source, target = [1, -1, 0, 1, 1, -1], [-1, 0, 1, 1]
    key = uniform(gadget.basis, 6, gadget.digits, multiples, degree=5).astype(object)
    for i, j, m in np.ndindex(key.shape[:3]):
        message = (m + 1) * source[i] << gadget.shifts[j]
        key[i, j, m, 0, 0] = (message - key[i, j, m, 0, 1:] @ target) % q
    x = uniform(gadget.basis, 3, degree=7)
    result = lwe_key_switch(gadget, x, key.astype(gadget.basis.dtype))
    assert_array_equal(
        result.astype(object) @ [1, *target] % q, x.astype(object) @ [1, *source] % q
    )


def test_unfit_gadgets_and_keys_are_refused():
    with pytest.raises(fa.ParameterError, match="do not end at the top"):
        Gadget(primes(27), 8, 3)
    with pytest.raises(fa.ParameterError, match="can skip no bits"):
        Gadget(primes(27, 27), 8, 3, 3)
    gadget = GADGETS["exact"]
    with pytest.raises(fa.MismatchError, match="needs a key"):
        external_product(gadget, uniform(gadget.basis, 2), uniform(gadget.basis, 5, 2))
    coarse = Gadget(Basis((1 << 32,)), 32, 1)
    with pytest.raises(fa.ParameterError, match="overflow the Goldilocks"):
        external_product(coarse, uniform(coarse.basis, 2), uniform(coarse.transform, 2, 2))
