"""Elliptic curves and hashes."""

from collections.abc import Sequence

import numpy as np

from ...kernels import Array
from .engine import Engine, aligned, rows_of


class Groups(Engine):
    def ristretto_multiply(self, inputs: Array, scalars: Array) -> Array:
        out = aligned((len(inputs), 32), np.uint8)
        scalars = rows_of(scalars, np.uint8, out.shape)
        self._engine.ristretto_multiply(rows_of(inputs, np.uint8), scalars, out)
        return out

    ristretto_map_multiply = ristretto_multiply  # The crate tells the two by their row length.

    def sha512(self, messages: Sequence[bytes]) -> Array:
        out = aligned((len(messages), 64), np.uint8)
        self._engine.sha512(messages, out)
        return out
