"""Plain matrices times encrypted vectors, by diagonals with baby and giant steps.

With d_k[i] = M[i, i + k], the product is sum_k d_k rotate(x, k). Writing k = giant + baby,

    M x = sum_giant rotate(sum_baby rotate(d_k, -giant) rotate(x, baby), giant).

The baby steps share one ModUp, and all sums are taken before ModDown (the double hoisting of
Bossuat et al., 2021). The giant steps go by Horner's rule, so that a few keys serve them all.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import kernels
from ...errors import InputError, MismatchError
from ...kernels import Array, slots
from ...numbers import integer
from . import encoder
from .ciphertext import Ciphertext
from .estimate import Estimate
from .parameters import Parameters

#: More baby steps would save little time, and each needs a key.
_MOST_BABIES = 16


def _entries(matrix: Any, count: int) -> Any:
    from scipy import sparse  # It loads slowly.

    if not sparse.issparse(matrix):
        matrix = encoder.checked_values(matrix, count * count)
    if matrix.ndim != 2 or not 0 < min(matrix.shape) <= max(matrix.shape) <= count:
        raise InputError(
            f"Expected a matrix of at most {count} by {count}, the number of slots, "
            f"and got shape {matrix.shape}."
        )
    entries = sparse.coo_array(matrix)
    entries.data = encoder.checked_values(entries.data, len(entries.data))
    entries.eliminate_zeros()
    return entries


class LinearTransform:
    """A NumPy or SciPy matrix, laid out so that `transform @ x` spends one level.

    `rotations` lists the keys that it needs. With `keep`, its encoded diagonals stay in memory
    for the next product at the same level. `babies` sets the number of baby steps.
    """

    def __init__(
        self, matrix: Any, parameters: Parameters, *, keep: bool = True, babies: int | None = None
    ) -> None:
        if not isinstance(parameters, Parameters):
            raise InputError(f"Expected ckks.Parameters, not a {type(parameters).__name__}.")
        from scipy import sparse

        count = parameters.slots
        entries = _entries(matrix, count)
        self.parameters, self.shape = parameters, entries.shape
        self._is_real = not np.iscomplexobj(entries.data)
        rows, sizes = entries.row.astype(np.int64), np.abs(entries.data)
        self._gain = float(np.bincount(rows, sizes, 1).max())
        self._error_gain = math.sqrt(np.bincount(rows, sizes**2, 1).max())

        half = count // 2
        offsets = (entries.col - rows + half) % count - half
        distinct = np.flatnonzero(np.bincount(offsets + half, minlength=1)) - half
        self.diagonals = len(distinct)
        self._stride = math.gcd(count, *distinct.tolist())
        if babies is None:
            babies = min(1 << (self.diagonals.bit_length() + 1) // 2, _MOST_BABIES)
        span = self._stride * integer("babies", babies, 1, count)
        if span >= count:
            offsets, distinct = offsets % count, distinct % count
        self._babies = np.unique(distinct % span).tolist() or [0]
        self._giants = np.unique(distinct // span * span).tolist() or [0]
        # One row for each giant and baby, holding that diagonal already rotated by -giant.
        giants = offsets // span * span
        places = np.searchsorted(self._giants, giants) * len(self._babies)
        places += np.searchsorted(self._babies, offsets - giants)
        shape = len(self._giants) * len(self._babies), count
        self._table = sparse.csr_array((entries.data, (places, (rows + giants) % count)), shape)
        self._kept: dict[tuple[int, int, bool], tuple[slice, Array]] | None = {} if keep else None

    def __repr__(self) -> str:
        return f"<linear transform of shape {self.shape}: {self.diagonals} diagonals>"

    def _horner(self) -> Iterator[list[tuple[int, int]]]:
        """For each side of zero, its giants from the outside in, each with the step to the next."""
        for side in ([g for g in self._giants[::-1] if g >= 0], [g for g in self._giants if g < 0]):
            if side:
                yield [(g, g - nearer) for g, nearer in zip(side, [*side[1:], 0], strict=True)]

    @property
    def rotations(self) -> list[int]:
        """The steps to give `keygen`."""
        steps = {step for side in self._horner() for _, step in side} | set(self._babies)
        return sorted(steps - {0})

    def _encoded(self, level: int, giant: int) -> tuple[slice, Array]:
        """The baby steps that a giant step takes, and their diagonals as plaintexts."""
        name = level, giant, kernels.active_backend().is_dry
        if self._kept is not None and name in self._kept:
            return self._kept[name]
        first = self._giants.index(giant) * len(self._babies)
        counts = np.diff(self._table.indptr[first : first + len(self._babies) + 1])
        used = np.flatnonzero(counts).tolist() or [0]
        babies = slice(used[0], used[-1] + 1)
        values = self._table[first + babies.start : first + babies.stop].toarray()
        basis = self.parameters._at(level).gadget.extended
        result = babies, encoder.encode(basis, values, self.parameters._factor_scale(level))
        if self._kept is not None:
            self._kept[name] = result
        return result

    def __matmul__(self, x: Ciphertext) -> Ciphertext:
        if not isinstance(x, Ciphertext):
            raise InputError(f"Expected a CKKS ciphertext, not a {type(x).__name__}.")
        self.parameters._require_equal(x.parameters)
        if math.prod(x.shape) != self.shape[1]:
            raise MismatchError(
                f"A matrix of shape {self.shape} cannot multiply a ciphertext of shape {x.shape}."
            )
        x._require_levels("A linear transform", 1)
        x.key._require_rotations(self.rotations, x.level)
        parameters, level = self.parameters, x.level
        encoding = math.sqrt(self.diagonals * parameters.degree / 12) / x.scale
        error = math.hypot(x._estimate.error, parameters._switching_error(level)) * self._error_gain
        estimate = Estimate(
            bound=self._gain and self._gain * x._estimate.bound,
            declared=x._estimate.declared,
            error=error + encoding * x._estimate.magnitude,
        )
        return x._derived(
            "A linear transform",
            parts=self._applied(x),
            level=level - 1,
            shape=self.shape[:1],
            is_real=x.is_real and self._is_real,
            _estimate=estimate.with_error(parameters._rounding_error(level - 1)),
        )

    def _applied(self, x: Ciphertext) -> Array:
        """The parts of the product, one level down. It checks nothing."""
        gadget, below = self.parameters._at(x.level).gadget, self.parameters._at(x.level - 1)
        extended = gadget.extended
        rotated = kernels.active_backend().stack(
            x._raised_rotations(self._babies), len(self._babies)
        )
        sides = []
        for side in self._horner():
            total = rotated[0, :0]
            for giant, step in side:
                babies, diagonals = self._encoded(x.level, giant)
                total = slots.inner_product(extended, diagonals, rotated[babies], total)
                if step:
                    digits = slots.mod_up(
                        gadget, slots.rescale(extended, gadget.basis, total[1], 1)
                    )
                    key = x.key._rotation_key(step, x.level)
                    total = slots.inner_product(extended, digits, key, total[:1])
                    exponent = encoder.rotation_exponent(self.parameters.degree, step)
                    total = slots.permute(extended, total, exponent)
            sides.append(total)
        total = kernels.add(extended, *sides) if len(sides) == 2 else sides[0]
        return slots.rescale(extended, below.basis, total, 1)
