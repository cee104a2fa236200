import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tfhe_support import tiny

import fhe_accel as fa
from fhe_accel.schemes import tfhe
from fhe_accel.schemes.tfhe.bootstrapping import BootstrappingKey

ARITHMETIC = [operator.add, operator.sub, operator.mul]
RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.fixture(scope="module", params=[4, 5])
def keys(request):
    """As noisy as the presets, so that the same refreshes are needed."""
    bits = request.param
    parameters = tiny(
        bits=bits,
        degree=16 << bits,
        noise_log2={4: -17.9, 5: -19.4}[bits],
        switching_digits=10,
        digits=3,
        digit_bits=7,
    )
    assert parameters.max_weight == 5
    with fa.use_backend("native"):
        return tfhe.keygen(parameters, seed=1)


@st.composite
def operands(draw):
    """Whether it is encrypted, its range, and three values in that, of which one is at an end."""
    low = draw(st.sampled_from([0, 0, 0, 1, -1, -3, -8, -128, 1000, -(2**70)]))
    high = low + draw(st.sampled_from([0, 1, 3, 6, 15, 16, 31, 32, 63, 64, 255, 300, 65535]))
    values = [draw(st.sampled_from([low, high])), *(draw(st.integers(low, high)) for _ in "ab")]
    shape = draw(st.sampled_from([slice(None), slice(None), 0]))
    return draw(st.booleans()), low, high, np.array(values, object)[shape]


@pytest.mark.large
@settings(max_examples=120)
@given(operands(), st.lists(st.tuples(st.integers(0, 15), st.booleans(), operands()), max_size=4))
def test_any_chain_of_operations_is_exact(keys, first, steps):
    _, low, high, plain = first
    x = keys.public.encrypt(plain, low=low, high=high)
    for choice, is_swapped, (is_encrypted, low, high, values) in steps:
        y = keys.secret.encrypt(values, low=low, high=high) if is_encrypted else values
        if choice == 15:
            modulus = 1 << (high - low).bit_length()
            x, plain = x % modulus, plain % modulus
            continue
        function, order = (ARITHMETIC * 3 + RELATIONS)[choice], -1 if is_swapped else 1
        if function is operator.mul and (x.high - x.low) >> 40:
            continue
        x, plain = function(*(x, y)[::order]), function(*(plain, values)[::order])
        plain = np.asarray(plain).astype(object) * 1
        assert max(block.deviation for block in x._blocks) <= x.parameters._max_deviation
    x = tfhe.Ciphertext.from_bytes(x.to_bytes(), keys.public)
    assert np.asarray(keys.secret.decrypt(x)).tolist() == np.asarray(plain).tolist()


@pytest.mark.large
@pytest.mark.parametrize("function", ARITHMETIC + RELATIONS)
@pytest.mark.parametrize(("low", "high"), [(0, 15), (-3, 3), (-9, 9)])
def test_every_pair_of_small_values(keys, function, low, high):
    values = np.arange(low, high + 1)
    x, y = (keys.public.encrypt(v, low=low, high=high) for v in (values[:, None], values))
    assert np.array_equal(keys.secret.decrypt(function(x, y)), function(values[:, None], values))


@pytest.mark.large
def test_carries_and_comparisons_run_through_every_digit(keys):
    values = np.array([0, 1, 2**32 - 1, 2**31, 2**31 - 1])
    x, y = (keys.secret.encrypt(v, high=2**32 - 1) for v in (values[:, None], values))
    for function in (operator.add, operator.sub, operator.lt, operator.eq):
        assert np.array_equal(
            keys.secret.decrypt(function(x, y)), function(values[:, None], values)
        )
    assert keys.secret.decrypt(y[2] * y[2]) == (2**32 - 1) ** 2


def test_tables_with_large_entries_and_stacks_of_other_ranges(keys):
    x = keys.public.encrypt([0, 7, 15])
    cubes = (x + x).lookup(lambda v: -(v**3))
    small = (keys.public.encrypt([100, 110, 120], low=100, high=120)).lookup(lambda v: v % 7)
    stacked = keys.secret.decrypt(tfhe.stack([x, cubes, small]))
    assert stacked.tolist() == [[0, 7, 15], [0, -2744, -27000], [2, 5, 1]]
    assert [keys.secret.decrypt(row).tolist() for row in tfhe.stack([x, -x])] == [
        [0, 7, 15],
        [0, -7, -15],
    ]
    assert keys.secret.decrypt(keys.public.encrypt([], high=255) * 3).shape == (0,)


def test_the_documented_counts_of_bootstraps(monkeypatch):
    keys, counts, real = (
        tfhe.keygen(tiny(noise_log2=-17.9, switching_digits=10, digits=3, digit_bits=7)),
        [],
        BootstrappingKey.bootstrap,
    )

    def counting(key, rows, vectors):
        counts[-1] += len(rows)
        return real(key, rows, vectors)

    monkeypatch.setattr(BootstrappingKey, "bootstrap", counting)
    wide = [(function, 0, 65535) for function in (operator.add, operator.lt, operator.mul)]
    for function, low, high in [(operator.mul, -3, 3), (operator.mul, 0, 15), *wide]:
        counts.append(0)
        function(*(keys.public.encrypt(1, low=low, high=high) for _ in "xy"))
    assert counts == [2, 17, 16, 25, 217]


@pytest.mark.large
@pytest.mark.full
def test_16_bit_arithmetic_at_the_preset():
    keys = tfhe.keygen(tfhe.PRESETS["4bit"], seed=1)
    a, b = np.array([65535, 12345]), np.array([65535, 54321])
    x, y = (keys.public.encrypt(values, high=65535) for values in (a, b))
    for function in (*ARITHMETIC, operator.lt):
        assert np.array_equal(keys.secret.decrypt(function(x, y)), function(a, b))


@pytest.mark.parametrize(
    ("rows", "low", "high"), [(0, 0, 3), (9, -1, 1), (40, 0, 1), (7, -90, 99), (3, 5, 20)]
)
def test_a_sum_along_the_first_axis(keys, rows, low, high):
    values = np.random.default_rng(rows).integers(low, high + 1, (rows, 3))
    values[:, :2] = low, high
    total = keys.public.encrypt(values, low=low, high=high).sum(axis=0)
    assert keys.secret.decrypt(total).tolist() == values.sum(0).tolist()


def test_the_words_of_any_result_can_be_adopted(keys):
    small, large = keys.secret.encrypt(9), keys.secret.encrypt(-77, low=-100, high=100)
    for x, value in (small + small, 18), (large, -77), (large % 16, 3):
        adopted = keys.public.adopt(x.coefficients(), low=x.low, high=x.high)
        assert keys.secret.decrypt(adopted + 1) == value + 1
    with pytest.raises(fa.MismatchError, match="4 blocks"):
        keys.public.adopt(small.coefficients(), high=255)
