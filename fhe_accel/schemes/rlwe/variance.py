"""The variances that gadget operations add to a phase, for uniform masks and a ternary secret."""

import math
from typing import NamedTuple

from ...kernels.gadget import Gadget
from ...ring.sampling import ERROR_VARIANCE, TERNARY_VARIANCE


def _digit_ranges(gadget: Gadget) -> list[float]:
    """How many values each digit takes. The highest may take fewer than the base."""
    return [min(1 << gadget.digit_bits, q / (1 << s)) for q in gadget.basis for s in gadget.shifts]


def digit_energy(gadget: Gadget) -> float:
    """The sum of the mean squares of one coefficient's digits."""
    return sum((values**2 + 2) / 12 for values in _digit_ranges(gadget))


def skipped(gadget: Gadget) -> float:
    """Of rounding one coefficient's lowest bits away."""
    return float(4**gadget.skipped_bits - 1) / 12


def rounding(dimension: int) -> float:
    """Of rounding every word of a ciphertext to an integer, as a modulus switch does."""
    return (1 + dimension * TERNARY_VARIANCE) / 12


def external_product(gadget: Gadget, degree: int, *, message_energy: float = 1) -> float:
    """By a fresh RGSW ciphertext. `message_energy` is the mean squared norm of its message."""
    lost = message_energy * skipped(gadget) * 12 * rounding(degree)
    return 2 * degree * digit_energy(gadget) * ERROR_VARIANCE + lost


def key_switch(gadget: Gadget, dimension: int, multiples: int = 1) -> float:
    """Of an RLWE or LWE key switch from a secret of `dimension` coefficients."""
    energy = digit_energy(gadget)
    if multiples > 1:
        energy = sum(1 - 1 / values for values in _digit_ranges(gadget))
    return dimension * (energy * ERROR_VARIANCE + skipped(gadget) * TERNARY_VARIANCE)


def tail_log2(margin: float, variance: float) -> float:
    """log2 of the chance that a centred Gaussian is larger in size than `margin`."""
    z = margin / math.sqrt(2 * variance)
    if z < 25:
        return math.log2(math.erfc(z))
    return -(z * z + math.log(z * math.sqrt(math.pi))) / math.log(2)


class Noise(NamedTuple):
    """The predicted variance that each step of a bootstrap adds to a phase."""

    blind_rotation: float
    key_switch: float
    modulus_switch: float

    def _main_source(self) -> str:
        source = max(self._fields, key=lambda name: getattr(self, name))
        return source.replace("_", " ")
