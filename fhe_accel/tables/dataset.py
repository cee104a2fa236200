"""One party's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError


def label_of(source: str, rows: Sequence[tuple[int, float]]) -> NDArray[np.int64]:
    """Labels as 0 and 1, from each row's number and its 0 and 1, or -1 and 1."""
    negative = next((value for _, value in rows if value in (0, -1)), 0)
    for line, value in rows:
        if value not in (negative, 1):
            raise InputError(
                f"{source}, row {line}: the label is {value:g}. Labels are 0 and 1, or -1 and 1."
            )
    return np.array([value == 1 for _, value in rows], np.int64)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Dataset:
    """`features` is a SciPy CSR array, with a row a sample. `lines` number the rows for errors."""

    source: str
    features: Any
    names: Sequence[str]
    lines: Sequence[int]
    labels: NDArray[np.int64] | None = None
    identifiers: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def of(cls, source: str, features: Any, labels: Any = None) -> Self:
        """From an array, a sparse matrix or a data frame. Rows count from 0."""
        if np.ma.is_masked(features) or np.ma.is_masked(labels):
            raise InputError(f"{source} has masked entries. Fill them first.")
        try:
            values = features if sparse.issparse(features) else np.asarray(features, float)
            matrix = sparse.csr_array(values, dtype=float, copy=True)
            targets = None if labels is None else np.asarray(labels, float)
            rows, columns = matrix.shape
        except (ValueError, TypeError):
            raise InputError(
                f"{source} must be a matrix of numbers, with a row a sample."
            ) from None
        matrix.sum_duplicates()
        if not (finite := np.isfinite(matrix.data)).all():
            raise InputError(
                f"{source}, row {matrix.tocoo().row[finite.argmin()]}: a cell is not a number."
            )
        if targets is not None and targets.shape != (rows,):
            raise InputError(f"{source} has {rows:,} rows, and labels of shape {targets.shape}.")
        return cls(
            source=source,
            features=matrix,
            names=[str(name) for name in getattr(features, "columns", range(columns))],
            lines=range(rows),
            labels=None if targets is None else label_of(source, list(enumerate(targets))),
        )
