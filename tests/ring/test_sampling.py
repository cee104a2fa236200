import copy
import pickle

import numpy as np
import pytest

from fhe_accel.ring.sampling import Source, Stream

STREAM = Stream.root(1)


def test_labels_and_seeds_separate_streams():
    streams = [STREAM, Stream.root(2), Stream.root(), Stream.root(), STREAM.derive("ab")]
    streams += [STREAM.derive("a", "b"), STREAM.derive("a").derive("b")]
    assert len({stream.read(16) for stream in streams}) == len(streams)
    assert Stream.root(1).derive("ab").read(16) == STREAM.derive("ab").read(16)
    assert "key" not in repr(STREAM)


@pytest.mark.parametrize("bound", [3, 2**20 + 1, 2**32, 3 * 2**61, 2**64])
def test_uniform_integers_fill_their_range_evenly(bound):
    values = STREAM.below(bound, (60_000,)).astype(object)
    assert max(values) < bound
    assert np.bincount((values * 3 // bound).astype(int)) == pytest.approx([20_000] * 3, rel=0.03)


def test_errors_and_secrets_have_their_distributions():
    errors, secret = STREAM.errors((200_000,)), STREAM.ternary((200_000,))
    assert (errors.mean(), errors.std()) == pytest.approx((0, 3.24), abs=0.03)
    assert (secret.min(), secret.max(), secret.var()) == pytest.approx((-1, 1, 2 / 3), abs=0.01)


def test_a_copied_source_forgets_its_state():
    source = Source(STREAM)
    assert STREAM.key not in pickle.dumps(source)
    assert copy.deepcopy(source).fresh() != source.fresh() == Source(STREAM).fresh()
