"""Both parties in one process, for experiments. They still share nothing but messages."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError, MismatchError
from ...kernels import Array
from ...numbers import integer
from ...ring.sampling import Stream
from ...schemes import paillier
from ...schemes.paillier.encoder import encode
from ...schemes.paillier.linear import sparse_rows
from ...tables.dataset import Dataset
from ..dialogue import Steps, Transcript, run_both
from . import caesar, matvec
from .greeting import greet
from .model import Model
from .scaling import Scaled
from .settings import CUBIC, Settings


@dataclass(frozen=True)
class Training:
    """The two halves of the model, the label holder's last, and the messages' sizes and times."""

    models: tuple[Model, Model]
    transcript: Transcript


def _datasets(first: Any, second: Any, labels: Any = None) -> tuple[Dataset, Dataset]:
    if not isinstance(first, Dataset):
        first = Dataset.of("The first party's data", first)
    if not isinstance(second, Dataset):
        second = Dataset.of("The second party's data", second, labels)
    return first, second


def train(
    first: Any,
    second: Any,
    labels: Any = None,
    *,
    settings: Settings | None = None,
    seed: int | None = None,
) -> Training:
    """Train on two matrices of the same rows. The second's owner holds the `labels`, 0 and 1.

    With a `seed`, every message is the same on every backend, and no secret from whoever knows it.
    """
    a, b = (caesar.Party(d, settings or Settings(), seed) for d in _datasets(first, second, labels))
    models, transcript = run_both(a.train(announce=False), b.train())
    return Training((models[0], models[1]), transcript)


def train_in_the_clear(
    first: Any, second: Any, labels: Any = None, *, settings: Settings | None = None
) -> tuple[Model, Model]:
    """The same model with no privacy, in floating point, to compare with."""
    data, settings = _datasets(first, second, labels), settings or Settings()
    run_both(*(greet(d, d.labels is not None, {}, 0) for d in data))
    targets = next(d.labels for d in data if d.labels is not None)
    scaled, rate = [Scaled.of(d) for d in data], settings.learning_rate
    weights = [np.zeros(s.matrix.shape[1]) for s in scaled]
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in settings._batches(len(targets)):
            batches = [s.matrix[rows] for s in scaled]
            z = batches[0] @ weights[0] + batches[1] @ weights[1]
            residuals = CUBIC[0] + CUBIC[1] * z + CUBIC[2] * z**3 - targets[rows]
            for w, batch in zip(weights, batches, strict=True):
                w -= rate * (batch.T @ residuals / len(rows) + settings.l2 * w)
        name = hashlib.sha256(np.concatenate(weights).tobytes()).hexdigest()[:16]
        a, b = map(caesar.finished, data, scaled, weights, [name] * 2)
    return a, b


def predict(models: Sequence[Model], first: Any, second: Any) -> Array:
    """Each row's probability of label 1."""
    if not isinstance(models, Sequence) or [type(half) for half in models] != [Model, Model]:
        raise InputError("predict takes the two halves of a model, such as training.models.")
    parties = map(caesar.score, models, _datasets(first, second))
    probabilities: Array = next(p for p in run_both(*parties)[0] if p is not None)
    return probabilities


def matrix_vector(
    matrix: Any,
    vector: Any,
    *,
    vector_bound: int,
    bound: int,
    encryption: paillier.Parameters = paillier.PRESETS["n2048"],
    seed: int | None = None,
) -> tuple[Array, Array, Transcript]:
    """SHAPER's Figure 2: the shares of `matrix @ vector` that the two integer operands' owners get.

    `vector_bound` and `bound` are public limits on the entries of the vector and of the product.
    """
    vector_bound, bound = integer("vector_bound", vector_bound, 0), integer("bound", bound, 0)
    keys, values = paillier.keygen(encryption, seed=seed), np.asarray(vector, object)
    rows = sparse_rows(encryption, matrix, None)
    if values.shape != rows.shape[1:]:
        raise MismatchError(f"A {rows.shape} matrix cannot multiply the shape {values.shape}.")
    if rows.fraction_bits or encode(encryption, values, private=False).fraction_bits:
        raise InputError("This protocol takes integers. Scale and round reals first.")
    public = keys.public if seed is None else keys.public._seeded(Stream.root(seed).derive("masks"))

    def matrix_owner() -> Steps[Array]:
        x = yield from matvec.receive_encrypted(public, len(values), vector_bound)
        return (yield from matvec.send_masked(x.premultiply(matrix), bound, 0))

    def vector_owner() -> Steps[Array]:
        yield from matvec.send_encrypted(keys.secret, values, vector_bound)
        return (yield from matvec.receive_masked(keys.secret, rows.shape[0], bound, 0))

    shares, transcript = run_both(matrix_owner(), vector_owner())
    return shares[0], shares[1], transcript
