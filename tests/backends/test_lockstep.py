import pytest
from support import TINY

import fhe_accel as fa
from fhe_accel.backends.native import Native
from fhe_accel.schemes import bfv


class WrongInverse(Native):
    def intt(self, basis, x):
        result = super().intt(basis, x)
        result[..., 1, 5] ^= 1
        return result


class WrongKeySwitch(Native):
    def key_switch(self, *operands):
        return super().key_switch(*operands)[::-1]


def test_the_first_difference_is_named():
    ring = fa.Ring(8, [17, 97])
    one = ring.from_integers([1] + [0] * 7)
    expected = r"kernel intt \(call 4\) at index \[1, 5\]: it gave 1, and the reference 0"
    with (
        pytest.raises(fa.LockstepError, match=expected),
        fa.use_backend(WrongInverse(), check=True),
    ):
        ring.multiply(one, one)


def test_an_overridden_composite_is_checked_whole():
    x = bfv.keygen(TINY, seed=1).public.encrypt(3)
    with pytest.raises(fa.LockstepError, match="kernel key_switch"):
        with fa.use_backend(WrongKeySwitch(), check=True):
            x * x


def test_blocks_nest_and_restore():
    ring = fa.Ring(8, [17, 97])
    zero = ring.from_integers([0] * 8)
    with fa.use_backend(WrongInverse()):
        with fa.use_backend("reference"):
            assert not ring.intt(zero).any()
        assert ring.intt(zero).any()
    assert not ring.intt(zero).any()
