"""One party's half of a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ... import files
from ...container import Reader, Writer
from ...errors import InputError, MismatchError
from ...kernels import Array
from ...tables.cells import name_key
from ...tables.dataset import Dataset


def _are_names(names: Sequence[str]) -> bool:
    """The columns of an array, or of a file with no header, have only their places."""
    return all(list(names) != [str(first + n) for n in range(len(names))] for first in (0, 1))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """A row's score is the sum over both halves of `features @ weights + intercept`."""

    _KIND = "half of a logistic regression model"

    names: Sequence[str]
    weights: Array
    intercept: float
    has_labels: bool
    #: The same in the two halves of one training, and in no others.
    training: str

    def __repr__(self) -> str:
        return f"<half of model {self.training}: {len(self.names):,} features>"

    def _scores(self, data: Dataset) -> Array:
        if len(data.names) != len(self.names):
            raise MismatchError(
                f"{data.source} has {len(data.names):,} features, "
                f"and its model {len(self.names):,}."
            )
        if _are_names(data.names) and _are_names(self.names):
            for given, trained in zip(data.names, self.names, strict=True):
                if name_key(given) != name_key(trained):
                    raise MismatchError(
                        f"{data.source} has the column {given!r} where its model has {trained!r}. "
                        "Give the columns of training, in the same order."
                    )
        scores: Array = data.features @ self.weights + self.intercept
        if not (finite := np.isfinite(scores)).all():
            raise InputError(
                f"{data.source}, row {data.lines[int(finite.argmin())]}: its score overflows."
            )
        return scores

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        writer = Writer(self._KIND, names=list(self.names), intercept=self.intercept)
        writer.fields |= {"has_labels": self.has_labels, "training": self.training}
        return writer.put_bytes("weights", self.weights.astype("<f8").tobytes()).to_bytes()

    def save(self, path: files.PathLike) -> None:
        """Write it atomically, for only its owner to read."""
        files.write_bytes(path, self.to_bytes(), secret=True)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """As `load`, from what `to_bytes` gave."""
        return cls._read(Reader(content, cls._KIND))

    @classmethod
    def load(cls, path: files.PathLike) -> Self:
        return cls._read(Reader.load(path, cls._KIND))

    @classmethod
    def _read(cls, reader: Reader) -> Self:
        names = [str(name) for name in reader.field("names", list)]
        return cls(
            names=names,
            weights=np.frombuffer(reader.get_bytes("weights", 8 * len(names)), "<f8"),
            intercept=reader.field("intercept", float),
            has_labels=reader.field("has_labels", bool),
            training=reader.field("training", str),
        )
