"""Blind rotation by FFTs has the reference's bits, or is not used."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel.backends.native import Native, cpu_paths, spectral
from fhe_accel.kernels import Basis
from fhe_accel.kernels.gadget import Gadget
from fhe_accel.kernels.rotation import blind_rotate
from fhe_accel.kernels.torus import TORUS


def operands(gadget, degree, signs, fill=None, frozen=True):
    generator, q = np.random.default_rng(degree), gadget.basis.product
    words = generator.integers(0, q, (3, signs, 2 * len(gadget), 2, 1, degree), np.uint32)
    keys = gadget.to_key_form(words if fill is None else np.full_like(words, fill)).copy()
    keys.setflags(write=not frozen)
    x = generator.integers(0, q, (3, 2, 1, degree), np.uint32)
    x[0] = q // 4 + 1  # Times X^N - 1, every coefficient has the largest top digit.
    x[1, 0, 0, :4] = 0, q - 1, q // 2, q // 2 + 1
    exponents = generator.integers(-2 * degree, 2 * degree, (3, 3))
    exponents[0] = degree, 0, 1
    return gadget.to_working_form(x), exponents, keys


def columns_used(gadget, keys):
    prepared = spectral._SPECTRA.get(keys, gadget, lambda: pytest.fail("it was never prepared"))
    return prepared and prepared[0].key_size // (2 * len(gadget) * keys.shape[-1])


@pytest.mark.parametrize("path", cpu_paths())
@pytest.mark.parametrize(
    ("bits", "degree", "digit_bits", "digits", "columns"),
    [
        (32, 2048, 7, 3, 3),
        (32, 8192, 4, 6, 4),
        (32, 16384, 6, 5, 4),
        (32, 32, 8, 4, 3),
        (32, 64, 16, 2, 4),
        (32, 128, 5, 1, 3),
        (27, 1024, 8, 2, 2),
        (27, 32, 9, 3, 2),
        (30, 256, 4, 8, 2),
        (30, 4096, 15, 2, None),
    ],
)
def test_it_matches_the_reference(path, bits, degree, digit_bits, digits, columns):
    basis = TORUS if bits == 32 else Basis(fa.ntt_primes(degree, [bits]))
    gadget = Gadget.covering(basis, digit_bits, digits)
    x, exponents, keys = operands(gadget, degree, 1 if bits == 32 else 2)
    with fa.use_backend(Native(path=path, threads=2), check=True):
        blind_rotate(gadget, x, exponents, keys)
    assert columns_used(gadget, keys) == columns


@pytest.mark.parametrize("fill", [2**31, 2**31 - 1, 2**32 - 10, 2**15])
def test_the_largest_key_words_are_exact_too(fill):
    gadget = Gadget.covering(TORUS, 7, 3)
    with fa.use_backend("native", check=True):
        x, exponents, keys = operands(gadget, 2048, 1, fill)
        blind_rotate(gadget, x, exponents, keys)
    assert columns_used(gadget, keys) == 4


def test_a_key_that_can_change_is_never_kept_and_a_kept_one_is_let_go():
    gadget = Gadget.covering(TORUS, 8, 2)
    x, exponents, keys = operands(gadget, 64, 1, frozen=False)
    with fa.use_backend("native"):
        gc.collect()
        kept, first = len(spectral._SPECTRA._forms), blind_rotate(gadget, x, exponents, keys)
        view = keys[:]
        view.setflags(write=False)
        assert_array_equal(blind_rotate(gadget, x, exponents, view), first)
        assert len(spectral._SPECTRA._forms) == kept
        keys.setflags(write=False)
        assert_array_equal(blind_rotate(gadget, x, exponents, keys), first)
        assert len(spectral._SPECTRA._forms) == kept + 1
    del keys, view
    assert len(spectral._SPECTRA._forms) == kept
