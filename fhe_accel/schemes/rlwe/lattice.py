"""The ring and moduli of one RLWE instance."""

import math
from dataclasses import dataclass
from fractions import Fraction

from ...kernels import Basis
from ...kernels.rns import digit_runs
from ...ring.sampling import ERROR_VARIANCE, TERNARY_VARIANCE
from ...ring.security import Security


@dataclass(frozen=True, kw_only=True)
class Lattice:
    """Ciphertexts live modulo a prefix of `basis` (Q), and switching keys modulo Q `special` (P).

    Key switching splits a ciphertext into digits of `digit_limbs` limbs.
    """

    degree: int
    basis: Basis
    special: Basis = Basis(())  # noqa: RUF009 (a Basis is immutable)
    digit_limbs: int = 1

    @property
    def extended(self) -> Basis:
        return self.basis + self.special

    @property
    def security(self) -> Security:
        return Security.of(self.degree, self.extended.product)

    def digits(self, limbs: int | None = None) -> list[Basis]:
        basis = self.basis[:limbs]
        return [basis[run] for run in digit_runs(len(basis), self.digit_limbs)]

    def rounding_variance(self, dropped: int) -> float:
        """Of the phase error that dividing out `dropped` limbs adds."""
        return dropped / 12 * (1 + self.degree * TERNARY_VARIANCE)

    def switching_deviation_bits(self, limbs: int) -> float:
        """log2 of the deviation of the phase error that a key switch adds."""
        digits = sum(len(digit) * digit.product**2 for digit in self.digits(limbs))
        variance = Fraction(digits * self.degree, 12 * self.special.product**2)
        variance *= Fraction(ERROR_VARIANCE)
        variance += Fraction(self.rounding_variance(len(self.special)))
        return (math.log2(variance.numerator) - math.log2(variance.denominator)) / 2
