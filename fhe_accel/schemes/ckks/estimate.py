"""What is public about a ciphertext's values: a bound on their size, and their expected error."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError


def checked_bound(bound: Any) -> float:
    if not isinstance(bound, numbers.Real) or not 0 < float(bound) < math.inf:
        raise InputError(f"A bound must be a positive number, not {bound!r}.")
    return float(bound)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """No slot is above `bound` in size, and a slot's error has deviation about `error`.

    A bound is `declared` if it follows from those that were given at encryption. Otherwise it is
    infinite or is what a bootstrap took for granted, and errors are estimated for values up to 1.
    """

    bound: float = math.inf
    declared: bool = False
    error: float = 0.0

    @property
    def magnitude(self) -> float:
        return self.bound if self.declared else min(self.bound, 1.0)

    def plus(self, other: "Estimate") -> "Estimate":
        # Errors may be one and the same, as in x + x, so they add in full.
        return Estimate(
            bound=self.bound + other.bound,
            declared=self.declared and other.declared,
            error=self.error + other.error,
        )

    def times(self, other: "Estimate") -> "Estimate":
        return Estimate(
            bound=self.bound * other.bound if self.bound and other.bound else 0.0,
            declared=self.declared and other.declared,
            error=self.error * other.magnitude + other.error * self.magnitude,
        )

    def with_error(self, error: float) -> "Estimate":
        """After a step that adds an independent error."""
        return replace(self, error=math.hypot(self.error, error))


def plain(bound: float, error: float = 0.0) -> Estimate:
    return Estimate(bound=bound, declared=True, error=error)
