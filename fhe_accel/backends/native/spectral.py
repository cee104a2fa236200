"""Blind rotation under a long-lived key, by FFTs whose rounding is proved exact for that key."""

import math
from functools import lru_cache

import gmpy2
import numpy as np

from ...kernels import Array
from ...kernels.gadget import Gadget
from .. import _native
from ..prepared import Prepared
from .engine import aligned
from .rings import Rings

_LEAST_DEGREE = 32
#: RGSW ciphertexts that are taken back to coefficients at a time.
_PIECE = 16

Plan = _native.spectral.Spectral
_SPECTRA: Prepared[tuple[Plan, Array] | None] = Prepared()


@lru_cache(maxsize=16)
def _cosines(points: int) -> list[float]:
    """Correctly rounded, which the bound on the FFT's error relies on."""
    with gmpy2.context(precision=160):
        return [float(gmpy2.cos(gmpy2.const_pi() * k / (2 * points))) for k in range(points + 1)]


def plans(gadget: Gadget, degree: int) -> list[Plan]:
    """The ways to cut a key into columns, fastest first."""
    q, counts = gadget.basis.product, (3, 4) if gadget.is_torus else (2,)
    fits = q == 1 << 32 if gadget.is_torus else len(gadget.basis) == 1 and q < 1 << 30
    if not fits or degree < _LEAST_DEGREE or gadget.digit_bits > 16 or gadget.shifts[-1] > 30:
        return []
    digits = gadget.digit_bits, gadget.shifts, gadget.offset
    return [Plan(q, _cosines(degree // 2), count, *digits) for count in counts]


def _centred(x: Array, modulus: int) -> Array:
    return np.where(x > modulus // 2, x - x.dtype.type(modulus), x).view(f"i{x.itemsize}")


class Spectra(Rings):
    def _spectra(self, plan: Plan, gadget: Gadget, keys: Array) -> Array | None:
        """None unless every product with these `[step, *RGSW]` keys rounds to the exact one."""
        field, degree = gadget.transform, keys.shape[-1]
        spectra = aligned((len(keys), plan.key_size), np.float64)
        for start in range(0, len(keys), _PIECE):
            coefficients = self.intt(field, keys[start : start + _PIECE])
            if gadget.is_torus:
                coefficients = self.scale(field, coefficients, (degree,), (0,))
            wide = _centred(coefficients, field.product).reshape(-1)
            words, out = wide.astype(np.int32), spectra[start : start + _PIECE].reshape(-1)
            if (words != wide).any() or plan.prepare(self._engine, words, out) >= 1 / 2:
                return None
        return spectra.reshape(-1)

    def rotate_by_spectra(
        self, gadget: Gadget, x: Array, exponents: Array, keys: Array
    ) -> Array | None:
        """`blind_rotate` with one `[..., step]` exponent for each of the `[i, sign]` keys."""
        degree, basis = x.shape[-1], gadget.basis

        def prepare() -> tuple[Plan, Array] | None:
            for plan in plans(gadget, degree):
                steps = keys.reshape(math.prod(keys.shape[:2]), *keys.shape[2:])
                if (spectra := self._spectra(plan, gadget, steps)) is not None:
                    return plan, spectra
            return None

        if keys.ndim != 6 or not (prepared := _SPECTRA.get(keys, gadget, prepare)):
            return None
        plan, spectra = prepared
        out = aligned((*exponents.shape[:-1], *x.shape[-3:]), np.int32)
        out[...] = x if gadget.is_torus else _centred(self.intt(basis, x), basis.product)
        powers = np.ascontiguousarray(exponents % (2 * degree), np.uint32).reshape(-1)
        plan.rotate(self._engine, spectra, powers, out.reshape(-1))
        if gadget.is_torus:
            return out.view(np.uint32)
        return self.ntt(basis, (out % basis.product).view(np.uint32))
