"""Ordinary tests.

`pytest test_ring.py --core ntt=core.py:NTT` runs their transforms on the core.
"""

from hypothesis import given, settings
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel.protocols import psi
from fhe_accel.schemes import bfv
from fhe_accel.testing import schoolbook, strategies

RING = fa.Ring(64, fa.ntt_primes(64, [30, 17]))


@settings(max_examples=10, derandomize=True)
@given(strategies.polynomial_pairs(RING))
def test_product_is_negacyclic(backend, pair):
    assert_array_equal(RING.multiply(*pair), schoolbook(*pair, RING.moduli))


def test_intersection():
    toy = bfv.Parameters(degree=64, modulus_bits=[30, 30], allow_insecure=True)
    assert psi.intersect(["a", "b"], ["b", "c"], preset=toy, seed=1).matches == ["b"]
