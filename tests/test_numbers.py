import pytest

import fhe_accel as fa
from fhe_accel import numbers


def test_primes_have_their_size_and_a_transform():
    primes = fa.ntt_primes(256, [20, 20, 13], avoid=[1038337])
    assert [q.bit_length() for q in primes] == [20, 20, 13]
    assert len({*primes, 1038337}) == 4
    for q in primes:
        assert q % 512 == 1
        assert all(q % divisor for divisor in range(2, 1025))


def test_too_few_primes_is_an_error():
    with pytest.raises(fa.ParameterError, match="not enough 16-bit primes"):
        fa.ntt_primes(8192, [16])


@pytest.mark.parametrize(("modulus", "degree"), [(17, 8), (17, 2), (7681, 256), (12289, 1024)])
def test_the_root_is_the_smallest(modulus, degree):
    roots = [x for x in range(modulus) if pow(x, degree, modulus) == modulus - 1]
    assert numbers.negacyclic_root(modulus, degree) == roots[0]
