"""CAESAR's logistic regression, as one party runs it.

The weights stay additively shared, as integers over 2^16, until the end. Each party has a Paillier
key, and its own features never leave it in any form.
"""

import hashlib
import math
import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np

from ... import progress
from ...container import Reader, Writer
from ...errors import ProtocolError, RangeError
from ...kernels import Array
from ...kernels.wide import from_words, to_words, words_for
from ...numbers import integer
from ...ring.sampling import Stream
from ...schemes import paillier
from ...schemes.sharing.conversion import share_bound
from ...tables.dataset import Dataset
from ..dialogue import Steps, swap
from . import matvec
from .greeting import greet, require_rows
from .model import Model
from .scaling import Scaled
from .settings import CUBIC, CUBIC_LIMIT, Settings

FRACTION_BITS = F = 16
#: The declared ranges that size the masks: of each party's part of a score, and so of the cubic.
SCORE_BOUND, RESIDUAL_BOUND = 2**5, 2**11
_C0, _C1, _C3 = (round(coefficient * 2**F) for coefficient in CUBIC)
_DECAY_BITS = 32
_SHARES, _SCORES = "shares of weights", "partial scores"
_REMEDY = "Use fewer epochs, a lower learning rate or a larger l2."


def _fixed(matrix: Any, factor: float) -> Any:
    return (matrix * factor).rint().astype(np.int64)


class Party:
    """`ours` is this party's share of its own features' weights, and `theirs` of the others."""

    def __init__(self, data: Dataset, settings: Settings, seed: int | None = None) -> None:
        require_rows(data)
        self.data, self.settings, self.scaled = data, settings, Scaled.of(data)
        self.has_labels = data.labels is not None
        self._seed = None if seed is None else 2 * integer("seed", seed) + self.has_labels
        self._score_share = 2 * share_bound(SCORE_BOUND << 2 * F, F)
        self._residual_share = share_bound(RESIDUAL_BOUND << 4 * F, 3 * F)
        # A batch's rows are weighted by rate / size, at F bits more than that needs.
        self._step_bits = F + (settings.batch_size - 1).bit_length()
        self._step_bits += max(0, -math.floor(math.log2(settings.learning_rate)))
        self._step = math.ceil(settings.learning_rate) * RESIDUAL_BOUND << F + self._step_bits
        steps = settings.steps(len(data))
        self._weight_share = steps * share_bound(self._step, self._step_bits)

    def meet(self) -> Steps[None]:
        """Agree on the run, and exchange public keys."""
        columns, encryption = self.scaled.matrix.shape[1], self.settings.encryption
        terms = {"the command": "train", **self.settings._fields()}
        their_columns = yield from greet(self.data, self.has_labels, terms, columns)
        self.ours, self.theirs = np.zeros(columns, object), np.zeros(their_columns, object)
        self.key = paillier.keygen(encryption, seed=self._seed).secret
        answer = yield from swap(self.key.public.to_bytes())
        self.peer = paillier.PublicKey.from_bytes(answer, allow_insecure=encryption.allow_insecure)
        if self.peer.parameters != encryption:
            raise ProtocolError("The other party's key does not have the agreed size.")
        if self._seed is not None:
            self.peer = self.peer._seeded(Stream.root(self._seed).derive("masks"))

    def _products(
        self, matrix: Any, vectors: tuple[Array, Array], their_rows: int, **sizes: int
    ) -> Steps[tuple[Array, Array]]:
        """Each party's matrix times a shared vector, both at once. In each pair, ours is first."""
        yield from matvec.send_encrypted(self.key, vectors[1], sizes["share_bound"])
        ours = yield from matvec.multiply_shared(self.peer, matrix, vectors[0], **sizes)
        theirs = yield from matvec.receive_masked(
            self.key, their_rows, sizes["bound"], sizes["shift"]
        )
        return ours, theirs

    def _residuals(self, scores: Array, rows: Array) -> Steps[Array]:
        """Shares of cubic(z) - y, from shares u and v of z. The label holder has v.

        The other sends the coefficients of the cubic as a polynomial in v. A public offset keeps v
        positive, since a negative multiplier would need an inverse, which SHAPER cannot compute.
        """
        offset, bound, linear = self._score_share, RESIDUAL_BOUND << 4 * F, _C1 << 2 * F
        top, size = 2 * offset, abs(_C3)
        bounds = 3 * size * top, 3 * size * top**2 + linear, size * top**3 + linear * top
        if self.data.labels is None:
            u = scores - offset
            terms = 3 * _C3 * u, 3 * _C3 * u**2 + linear, _C3 * u**3 + linear * u
            for term, limit in zip(terms, bounds, strict=True):
                yield from matvec.send_encrypted(self.key, term, limit)
            return (yield from matvec.receive_masked(self.key, len(rows), bound, 3 * F))
        v, labels = scores + offset, self.data.labels[rows].astype(object)
        total = yield from matvec.receive_encrypted(self.peer, len(rows), bounds[0])
        for limit in bounds[1:]:
            total = total.multiply(v, bound=top)
            total += yield from matvec.receive_encrypted(self.peer, len(rows), limit)
        own = _C3 * v**3 + (_C0 << 3 * F) - (labels << 4 * F)
        return (yield from matvec.send_masked(total + own, bound, 3 * F))

    def step(self, rows: Array) -> Steps[None]:
        """One batch of gradient descent."""
        batch, rate = self.scaled.matrix[rows], self.settings.learning_rate
        parts = yield from self._products(
            _fixed(batch, 2**F),
            (self.ours, self.theirs),
            len(rows),
            share_bound=self._weight_share,
            bound=SCORE_BOUND << 2 * F,
            shift=F,
        )
        residuals = yield from self._residuals(parts[0] + parts[1], rows)
        steps = yield from self._products(
            _fixed(batch.T, rate / len(rows) * 2**self._step_bits),
            (residuals, residuals),
            len(self.theirs),
            share_bound=self._residual_share,
            bound=self._step,
            shift=self._step_bits,
        )
        kept = round((1 - rate * self.settings.l2) * 2**_DECAY_BITS)
        self.ours, self.theirs = (
            (kept * share + 2 ** (_DECAY_BITS - 1) >> _DECAY_BITS) - step
            for share, step in zip((self.ours, self.theirs), steps, strict=True)
        )

    def _reveal(self) -> Steps[tuple[Array, str]]:
        """Each party gets the other share of its own weights, and both get this training's name.

        That covers both messages, since under a seed the keys are the same in every training.
        """
        offset = self._weight_share
        words = words_for((2 * offset).bit_length())
        content = to_words(self.theirs + offset, words).tobytes()
        answer = yield from swap(sent := Writer(_SHARES).put_bytes("shares", content).to_bytes())
        content = Reader(answer, _SHARES).get_bytes("shares", 8 * words * len(self.ours))
        shares = np.array(from_words(np.frombuffer(content, "<u8").reshape(-1, words)), object)
        weights: Array = (self.ours + shares - offset).astype(float) / 2**F
        identities = [key.identity.encode() for key in (self.key.public, self.peer)]
        name = hashlib.sha256(b"".join(sorted([*identities, sent, answer])))
        return weights, name.hexdigest()[:16]

    def train(self, *, announce: bool = True) -> Steps[Model]:
        yield from self.meet()
        batches = self.settings._batches(len(self.data))
        task = progress.task("Training", self.settings.steps(len(self.data))) if announce else None
        with task or nullcontext(lambda _: None) as advance:
            for number, rows in enumerate(batches, 1):
                try:
                    yield from self.step(rows)
                except RangeError as error:
                    raise ProtocolError(
                        f"Training diverged by batch {number:,}: scores left the range in which "
                        f"the cubic follows the sigmoid. {_REMEDY}"
                    ) from error
                advance(1)
        weights, training = yield from self._reveal()
        return finished(self.data, self.scaled, weights, training)


def finished(data: Dataset, scaled: Scaled, weights: Array, training: str) -> Model:
    """A party's model, unless its own part of the scores shows that training went astray."""
    reach = abs(scaled.matrix @ weights).max()
    if not reach <= SCORE_BOUND:
        raise ProtocolError(f"Training diverged: scores reached {reach:.3g}. {_REMEDY}")
    if reach > CUBIC_LIMIT:
        warnings.warn(
            f"Scores from {data.source} reach {reach:.1f}, and beyond {CUBIC_LIMIT} the cubic "
            f"stops following the sigmoid, so the model may be poor. {_REMEDY}",
            stacklevel=2,
        )
    plain, intercept = scaled.unscale(weights)
    has_labels = data.labels is not None
    return Model(
        names=data.names,
        weights=plain,
        intercept=intercept,
        has_labels=has_labels,
        training=training,
    )


def score(model: Model, data: Dataset) -> Steps[Array | None]:
    """Gives the label holder each row's probability of label 1.

    From that it could work out the other party's part of the score, so that part is sent as it is.
    """
    scores, size = model._scores(data), 1 << 20
    yield from greet(
        data, model.has_labels, {"the command": "predict", "the model": model.training}, 0
    )
    for start in range(0, len(scores), size):
        piece = scores[start : start + size]
        if model.has_labels:
            content = Reader((yield None), _SCORES).get_bytes("scores", 8 * len(piece))
            if not np.isfinite(theirs := np.frombuffer(content, "<f8")).all():
                raise ProtocolError("The other party's scores are not finite numbers.")
            piece += theirs
        else:
            yield Writer(_SCORES).put_bytes("scores", piece.astype("<f8").tobytes()).to_bytes()
    return (1 + np.tanh(scores / 2)) / 2 if model.has_labels else None
