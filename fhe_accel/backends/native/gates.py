"""Gadget products, blind rotation and LWE key switching."""

import math
from functools import lru_cache

import numpy as np

from ...errors import MismatchError
from ...kernels import Array, activate
from ...kernels.gadget import Gadget, product_batch
from ...kernels.rotation import first_accumulator
from .. import _native
from ..digits import Digits, signed_digits
from .engine import DECLINED, aligned, is_lazy, require_limbs, rows_of
from .rings import ntt_table
from .spectral import Spectra


@lru_cache(maxsize=64)
def _multiplier(gadget: Gadget, degree: int) -> _native.gates.Multiplier | None:
    """None for the torus, for primes of 31 or 32 bits, and for digits as large as a limb."""
    basis = gadget.basis
    fits = basis.dtype == np.uint64 or is_lazy(basis)
    if gadget.is_torus or not fits or 1 << gadget.digit_bits - 1 >= min(basis):
        return None
    limbs = [(q, ntt_table(q, degree)) for q in basis]
    return _native.gates.Multiplier(limbs, gadget.digit_bits, gadget.shifts, gadget.offset)


def _as_rows(gadget: Gadget, x: Array, axes: int) -> Array:
    """The last `axes` axes as one contiguous row."""
    return rows_of(x.reshape(*x.shape[:-axes], math.prod(x.shape[-axes:])), gadget.basis.dtype)


def _numbers(shape: tuple[int, ...], target: tuple[int, ...]) -> Array:
    """Which entry of an array of `shape` each entry of its broadcast to `target` is."""
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), target)


def _flat(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers, np.uint32).reshape(-1)


class Gates(Digits, Spectra):
    def gadget_product(self, gadget: Gadget, x: Array, key: Array) -> Array:
        require_limbs(gadget.basis, x, "part")
        if (multiplier := _multiplier(gadget, x.shape[-1])) is None:
            return DECLINED
        batch = product_batch(gadget, x, key)
        out = aligned((*batch, 2, *x.shape[-2:]), gadget.basis.dtype)
        x, key = _as_rows(gadget, x, 3), _as_rows(gadget, key, 4)
        x, key = (np.broadcast_to(rows, (*batch, rows.shape[-1])) for rows in (x, key))
        multiplier.multiply(self._engine, x, key, out)
        return out

    def _accumulate(
        self, gadget: Gadget, x: Array, keys: Array, choices: Array, exponents: Array | None
    ) -> Array:
        """The whole loop. `choices` and `exponents` are `[..., step]`, and number the RGSWs."""
        if (multiplier := _multiplier(gadget, x.shape[-1])) is None or choices.size == 0:
            return DECLINED
        out = aligned((*choices.shape[:-1], *x.shape[-3:]), gadget.basis.dtype)
        out[...] = x
        # One long row is far quicker to borrow than thousands of short ones.
        words = _as_rows(gadget, keys, keys.ndim)
        powers = None if exponents is None else _flat(exponents % (2 * x.shape[-1]))
        multiplier.accumulate(self._engine, words, _flat(choices), powers, out)
        return out

    def blind_rotate(self, gadget: Gadget, x: Array, exponents: Array, keys: Array) -> Array:
        require_limbs(gadget.basis, x, "2 parts")
        layout, x = keys.shape[:-4], rows_of(x, gadget.basis.dtype)
        fits = len(layout) >= 2 and layout[-1] in (1, 2) and exponents.shape[-1:] == layout[-2:-1]
        if not fits or x.shape[-3] != 2 or exponents.dtype.kind not in "iu":
            raise MismatchError(
                "Expected [..., 2, limb, coefficient], [..., i] integer exponents and keys "
                f"[..., i, sign, *RGSW], got {x.shape}, {exponents.shape} and {keys.shape}."
            )
        *_, count, signs = layout
        product_batch(gadget, x, keys[(0,) * len(layout)] if keys.size else keys)
        batch = np.broadcast_shapes(x.shape[:-3], exponents.shape[:-1], layout[:-2])
        signed = exponents.astype(np.int64)[..., np.newaxis] * np.array([1, -1][:signs])
        choices, signed = (
            steps.reshape(*batch, count * signs)
            for steps in np.broadcast_arrays(_numbers(layout, (*batch, count, signs)), signed)
        )
        rotated = self.rotate_by_spectra(gadget, x, signed, keys) if signed.size else None
        return self._accumulate(gadget, x, keys, choices, signed) if rotated is None else rotated

    def accumulate_ap(
        self, gadget: Gadget, lwe: Array, keys: Array, modulus: int, amplitude: int
    ) -> Array:
        dimension, places, radix, *_, degree = keys.shape
        digits = lwe[..., 0, 1:, np.newaxis].astype(np.int64) // radix ** np.arange(places) % radix
        steps = dimension * places
        choices = digits.reshape(*lwe.shape[:-2], steps) + radix * np.arange(steps)
        bodies = lwe[..., 0, :1] * (2 * degree // modulus)
        with activate(self):  # Or a trace would show these kernels twice.
            x = first_accumulator(gadget, degree, bodies, amplitude)
        product_batch(gadget, x, keys[0, 0, 0])
        return self._accumulate(gadget, x, keys, choices, None)

    def lwe_key_switch(self, gadget: Gadget, x: Array, key: Array) -> Array:
        if not gadget.is_torus or gadget.basis.dtype != np.uint32:
            return super().lwe_key_switch(gadget, x, key)
        if key.shape[-1] == 0:
            raise MismatchError(f"A key of shape {key.shape} has no body.")
        digits = signed_digits(gadget, x[..., 1:]).swapaxes(-1, -2)
        out = aligned((*x.shape[:-1], key.shape[-1]), np.uint32)
        words = _as_rows(gadget, key, key.ndim)
        _native.gates.sum_entries(self._engine, words, key.shape[2], _flat(digits), out)
        out[..., :1] += x[..., :1].astype(np.uint32)
        out &= np.uint32(gadget.basis.product - 1)
        return out
