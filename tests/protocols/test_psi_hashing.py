import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fhe_accel as fa
from fhe_accel.protocols.psi import bounds, hashing
from fhe_accel.protocols.psi.windows import Window


def outputs(count, seed):
    return np.random.default_rng(seed).integers(0, 256, (count, 64), np.uint8)


def can_be_placed(choices):
    """Hall's condition, by brute force."""
    sets = (s for size in range(1, len(choices) + 1) for s in itertools.combinations(choices, size))
    return all(len(set().union(*chosen)) >= len(chosen) for chosen in sets)


def test_rows_are_distinct_and_uniform():
    triples, counts = np.unique(hashing.rows_of(outputs(60_000, 1), 5), axis=0, return_counts=True)
    assert triples.tolist() == [list(triple) for triple in itertools.permutations(range(5), 3)]
    assert counts == pytest.approx(1000, rel=0.12)


def test_a_full_table_drops_no_item_and_fails_only_when_it_must():
    failures = 0
    for seed in range(600):
        choices = hashing.rows_of(outputs(8, seed), 8)
        if can_be_placed(choices.tolist()):
            table = hashing.cuckoo_table(choices, 8)
            assert sorted(table) == list(range(8))
            assert all(row in choices[item] for row, item in enumerate(table))
        else:
            failures += 1
            with pytest.raises(fa.ProtocolError, match="no placement"):
                hashing.cuckoo_table(choices, 8)
    assert failures > 20


@pytest.mark.parametrize(("items", "rows"), [(4, 5), (6, 7), (10, 12), (20, 23)])
def test_the_cuckoo_bound_is_above_the_observed_rate(items, rows):
    failures, trials = 0, 6000
    for choices in hashing.rows_of(outputs(items * trials, 1), rows).reshape(trials, items, 3):
        try:
            hashing.cuckoo_table(choices, rows)
        except fa.ProtocolError:
            failures += 1
    bound = 2 ** bounds.cuckoo_failure_log2(items, rows) * trials
    assert bound / 30 < failures < bound + 3 * math.sqrt(bound)


def test_the_overflow_bound_is_just_above_the_exact_tail():
    n, rows, p = 300, 50, Fraction(3, 50)
    for capacity in (35, 50, 70):
        tail = sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(capacity + 1, n + 1))
        assert 0 <= bounds.overflow_log2(n, rows, capacity) - math.log2(rows * tail) < 0.2


def test_the_false_positive_bound_is_just_above_the_observed_rate():
    roots = hashing.slices_of(outputs(3 * 8, 1), 2, 257).reshape(3, 8, 2)
    strangers = hashing.slices_of(outputs(200_000, 2), 2, 257)
    matches = (strangers[:, None, None] == roots).any(axis=2).all(axis=2).any(axis=1)
    assert 0.8 < matches.mean() / 2 ** bounds.false_match_log2(3, 8, 2, 2, 257) < 1.1


def test_bins_hold_every_item_or_refuse():
    choices = hashing.rows_of(outputs(200, 1), 300)
    fullest = np.bincount(choices.ravel()).max()
    for row, content in enumerate(hashing.bins(choices, 300, fullest)):
        assert sorted(content[content >= 0]) == list(np.flatnonzero((choices == row).any(axis=1)))
    with pytest.raises(fa.ProtocolError, match="above its bound"):
        hashing.bins(choices, 300, fullest - 1)


@given(st.integers(0, 300), st.integers(0, 3))
def test_a_window_reaches_every_power_within_its_depth(top, depth):
    window = Window.of_depth(top, depth)
    known = set(window.sources)
    for pairs in window.rounds:
        assert all(a in known and b in known for a, b in pairs)
        known |= {a + b for a, b in pairs}
    assert known == set(range(1, top + 1))
    assert len(window.rounds) <= depth
