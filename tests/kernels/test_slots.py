import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel import kernels
from fhe_accel.backends.native import cpu_paths
from fhe_accel.kernels import Basis, slots
from fhe_accel.ring.values import centred_integers

DEGREE = 64
PRIMES = fa.ntt_primes(DEGREE, [30, 17, 30, 25, 30, 29] + [30] * 16)


def basis(*places):
    return Basis(tuple(PRIMES[i] for i in places))


def uniform(on, *batch, seed=0):
    x = fa.Ring(DEGREE, on.moduli).random(*batch, seed=seed)
    x[..., 0] = np.array(on.moduli) - 1
    return x


def integers(on, x):
    return centred_integers(on, kernels.intt(on, x))


@pytest.mark.parametrize("exponent", [1, 3, 5, 65, 127])
@pytest.mark.parametrize("on", [basis(0, 1), Basis(fa.ntt_primes(DEGREE, [50]))], ids=len)
def test_permute_is_the_automorphism_between_transforms(backend, on, exponent):
    x = uniform(on, 2)
    expected = kernels.ntt(on, kernels.automorphism(on, kernels.intt(on, x), exponent))
    assert_array_equal(slots.permute(on, x, exponent), expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (basis(0, 1, 2), basis(0, 1)),
        (basis(0, 1, 2, 3), basis(2, 3)),
        (basis(2, 3, 4, 5), basis(0, 1, 2)),
        (basis(0, 3), basis(0, 1, 2, 3)),
        (basis(*range(20)), basis(1, 0)),
    ],
    ids=["drop", "drop first", "swap", "raise", "many"],
)
def test_rescale_rounds_to_the_nearest_integer(backend, source, target):
    x, factor = uniform(source, 2), 12345678901
    s, t = source.product, target.product
    nearest = (2 * factor * t * integers(source, x) + s) // (2 * s)
    assert not ((integers(target, slots.rescale(source, target, x, factor)) - nearest) % t).any()


GADGET = slots.HybridGadget(basis(0, 3, 4), basis(0, 1, 2, 3, 4), (basis(0, 3), basis(4)))


def test_mod_up_gives_small_integers_that_are_congruent_to_each_digit(backend):
    x = uniform(GADGET.basis)
    for digit, lifted in zip(GADGET.digits, slots.mod_up(GADGET, x), strict=True):
        values = integers(GADGET.extended, lifted)
        assert not ((values - integers(GADGET.basis, x)) % digit.product).any()
        assert abs(values).max() <= len(digit) * digit.product // 2


@pytest.mark.parametrize("parts", [0, 1, 2])
def test_inner_product_is_the_schoolbook_sum(backend, parts):
    on = basis(0, 1)
    weights, ciphertexts, addend = uniform(on, 17), uniform(on, 17, 2, seed=1), uniform(on, 2)
    expected = (weights[:, None].astype(object) * ciphertexts).sum(axis=0)
    expected[:parts] += addend[:parts]
    result = slots.inner_product(on, weights, ciphertexts, addend[:parts])
    assert_array_equal(result, expected % np.array(on.moduli)[:, None])


def test_embed_reads_words_as_one_signed_integer(backend):
    values = np.array([(-3) ** (i % 52) for i in range(DEGREE)], object)
    words = np.array([(values + 2**83) >> 28 * i & 2**28 - 1 for i in range(3)], np.uint32)
    assert_array_equal(integers(basis(0, 2, 4), slots.embed(basis(0, 2, 4), words)), values)


@pytest.mark.parametrize("path", cpu_paths())
@pytest.mark.parametrize("degree", [4, 64, 4096])
def test_every_cpu_path_switches_keys_as_the_definition_does(path, degree):
    primes = Basis(fa.ntt_primes(degree, [30] * 19))
    gadget = slots.HybridGadget(primes[2:], primes, (primes[2:18], primes[18:]))
    x = fa.Ring(degree, gadget.basis.moduli).random(2, seed=1)
    key = fa.Ring(degree, primes.moduli).random(2, 2, seed=2)
    with fa.use_backend(f"native:{path}", check=True):
        assert slots.rotate(gadget, x, key, 5).shape == x.shape
        assert slots.ntt_key_switch(gadget, primes[2:4], x[0], key, x).shape == (2, 2, degree)
