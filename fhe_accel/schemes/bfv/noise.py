"""An average-case model of BFV's noise.

The phase of a ciphertext is (Q/t)(m + v). Decryption accepts it while every coefficient of the
invariant noise v is within 1/4. The model treats them as Gaussian, which is a heuristic; tests hold
it to measured noise, and decryption checks the real noise as well.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...ring.sampling import ERROR_VARIANCE, TERNARY_VARIANCE
from ..rlwe import Lattice

LIMIT = 1 / 4
#: An operation is refused if its result would fail to decrypt more often than this.
MAX_FAILURE_LOG2 = -40
#: A product of random polynomials has heavier tails than a Gaussian, so each factor costs a margin.
_MARGIN_BITS_A_FACTOR = 0.25


class Noise(NamedTuple):
    """log2 of the deviation of v, and the most random factors in any of its terms."""

    bits: float
    factors: int

    def times(self, bits: float, factors: int = 0) -> "Noise":
        return Noise(self.bits + bits, self.factors + factors)

    def plus(self, other: "Noise") -> "Noise":
        """Deviations add, which is safe however the two are correlated."""
        high, low = max(self.bits, other.bits), min(self.bits, other.bits)
        return Noise(high + math.log2(1 + 2 ** (low - high)), max(self.factors, other.factors))

    @property
    def _cautious_bits(self) -> float:
        return self.bits + self.factors * _MARGIN_BITS_A_FACTOR

    def failure_log2(self, coefficients: int) -> float:
        """log2 of a bound on the chance that any of so many coefficients passes the limit."""
        deviations = LIMIT / 2 ** min(max(self._cautious_bits, -20), 20)
        return min(0.0, math.log2(2 * coefficients) - deviations**2 / 2 / math.log(2))

    def budget(self, coefficients: int, failure_log2: float = MAX_FAILURE_LOG2) -> float:
        """The bits that the noise may grow before `failure_log2` is reached."""
        deviations = math.sqrt(2 * math.log(2) * (math.log2(2 * coefficients) - failure_log2))
        return math.log2(LIMIT / deviations) - self._cautious_bits


@dataclass(frozen=True)
class NoiseModel:
    """The noise of each operation, at `limbs` limbs."""

    lattice: Lattice
    plain_modulus: int
    limbs: int

    def _of_phase(self, deviation_bits: float, factors: int) -> Noise:
        modulus = self.lattice.basis[: self.limbs].product
        return Noise(deviation_bits + math.log2(self.plain_modulus) - math.log2(modulus), factors)

    @property
    def encoding(self) -> Noise:
        """The rounding of Q m / t."""
        return self._of_phase(math.log2(1 / 12) / 2, 0)

    @property
    def secret_encryption(self) -> Noise:
        return self._of_phase(math.log2(ERROR_VARIANCE + 1 / 12) / 2, 0)

    @property
    def public_encryption(self) -> Noise:
        variance = ERROR_VARIANCE * (1 + 2 * self.lattice.degree * TERNARY_VARIANCE)
        return self._of_phase(math.log2(variance) / 2, 1)

    def after_key_switch(self, noise: Noise) -> Noise:
        return noise.plus(self._of_phase(self.lattice.switching_deviation_bits(self.limbs), 1))

    def after_modulus_switch(self, noise: Noise, dropped: int) -> Noise:
        """After arriving at this level."""
        if not dropped:
            return noise
        return noise.plus(self._of_phase(math.log2(self.lattice.rounding_variance(dropped)) / 2, 1))

    def after_plain_product(self, noise: Noise) -> Noise:
        """With a plaintext whose coefficients are at most t/2, and are not contrived to line up."""
        variance = self.lattice.degree * (noise.factors + 1) * self.plain_modulus**2 / 4
        return noise.times(math.log2(variance) / 2, 1)

    def after_product(self, first: Noise, second: Noise) -> Noise:
        """Each noise is multiplied by t (c0 + c1 s) / Q of the other ciphertext.

        At a root of X^N + 1 the secret is Gaussian, so its k-th use scales the variance k times.
        """
        degree, total = self.lattice.degree, first.plus(second)
        spread = degree * (1 + degree * TERNARY_VARIANCE * (total.factors + 1)) / 12
        product = total.times(math.log2(self.plain_modulus) + math.log2(spread) / 2, 1)
        rounding = self.lattice.rounding_variance(self.limbs) * 2 * degree * TERNARY_VARIANCE
        return product.plus(self._of_phase(math.log2(rounding) / 2, 1))
