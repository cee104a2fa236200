"""What both parties must agree on before they train."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ParameterError
from ...kernels import Array
from ...numbers import integer
from ...ring.sampling import Stream
from ...schemes import paillier

#: The cubic of a share needs about 200 bits.
MIN_KEY_BITS = 256
#: The cubic that stands for the sigmoid: its coefficients of 1, z and z^3.
CUBIC = 0.5, 0.197, -0.004
#: It is within 0.051 of the sigmoid up to |z| = 5, and falls back through 1/2 here.
CUBIC_LIMIT = 7.02
_LEAST_STEPS = 48


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Mini-batch gradient descent on scaled features. `l2` is the weight of ||w||^2 / 2.

    By default there are two `epochs`, or as many as make 48 steps.
    """

    encryption: paillier.Parameters = paillier.PRESETS["n2048"]
    epochs: int | None = None
    batch_size: int = 64
    learning_rate: float = 4.0
    l2: float = 0.002

    def __post_init__(self) -> None:
        if not isinstance(self.encryption, paillier.Parameters):
            raise ParameterError(
                f"encryption must be paillier.Parameters, not {self.encryption!r}."
            )
        integer("The key's size in bits", self.encryption.bits, MIN_KEY_BITS)
        object.__setattr__(self, "batch_size", integer("batch_size", self.batch_size, 1, 1 << 24))
        if self.epochs is not None:
            object.__setattr__(self, "epochs", integer("epochs", self.epochs, 1, 1 << 16))
        for name, least, most in (("learning_rate", 0.001, 8), ("l2", 0, 0.1)):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not least <= value <= most:
                raise ParameterError(f"{name} must be from {least} to {most}, not {value!r}.")
            object.__setattr__(self, name, float(value))

    def _fields(self) -> dict[str, Any]:
        names = "epochs", "batch_size", "learning_rate", "l2"
        return {"key bits": self.encryption.bits} | {name: getattr(self, name) for name in names}

    def steps(self, rows: int) -> int:
        """The batches in a training on so many rows."""
        batches = math.ceil(rows / self.batch_size)
        return batches * (self.epochs or max(2, math.ceil(_LEAST_STEPS / batches)))

    def _batches(self, rows: int) -> Iterator[Array]:
        """Each batch's rows. They are shuffled in a public way, the same on both sides."""
        count = math.ceil(rows / self.batch_size)
        for epoch in range(self.steps(rows) // count):
            keys = np.frombuffer(Stream.root(0).derive("rows", epoch).read(8 * rows), "<u8")
            order = np.argsort(keys, kind="stable")
            yield from np.array_split(order, count)
