"""Gadget and LWE primitives in NumPy. They are the reference's, and the native backend's too."""

import numpy as np

from ..kernels import Array, Backend, Basis
from ..kernels.gadget import Gadget


def _column(basis: Basis) -> Array:
    return np.array(basis.moduli, np.uint64)[:, np.newaxis]


def signed_digits(gadget: Gadget, x: Array) -> Array:
    """`[..., limb, coefficient]` residues as `[..., limb, digit, coefficient]` integers."""
    q, base = _column(gadget.basis).astype(np.int64), 1 << gadget.digit_bits
    u = (x.astype(np.int64) + q // 2) % q - q // 2 + gadget.offset
    lower = [(u >> shift) % base - base // 2 for shift in gadget.shifts[:-1]]
    return np.stack([*lower, u >> gadget.shifts[-1]], axis=-2)


class Digits(Backend):
    def decompose(self, gadget: Gadget, x: Array) -> Array:
        digits = signed_digits(gadget, x).reshape(*x.shape[:-2], len(gadget), 1, x.shape[-1])
        q = _column(gadget.transform)
        sizes = abs(digits).astype(np.uint64) % q
        return np.where(digits < 0, (q - sizes) % q, sizes).astype(gadget.transform.dtype)

    def multiply_monomial(self, basis: Basis, x: Array, exponents: Array) -> Array:
        degree = x.shape[-1]
        shifts = exponents.astype(np.int64)[..., np.newaxis, np.newaxis]
        x, sources = np.broadcast_arrays(x, np.arange(degree) - shifts)
        moved = np.take_along_axis(x, sources & (degree - 1), axis=-1)
        negated = np.array(basis.words, np.uint64)[:, np.newaxis] - moved
        return np.where((sources & degree > 0) & (moved > 0), negated, moved).astype(basis.dtype)

    def round_to_modulus(self, source: Basis, target: Basis, x: Array) -> Array:
        q, p = source.product, target.product
        wide = x.astype(np.uint64 if q * p < 1 << 63 else object)
        return np.asarray((wide * p + q // 2) // q % p, target.dtype)

    def centre_rounding(self, source: Basis, target: Basis, x: Array) -> Array:
        half = source.product // target.product // 2
        losses = (x[..., 1:].astype(np.int64) + half) % (2 * half) - half
        body = (x[..., :1].astype(np.int64) + losses.sum(-1, keepdims=True) // 2) % source.product
        return np.concatenate([body.astype(source.dtype), x[..., 1:]], axis=-1)

    def lwe_key_switch(self, gadget: Gadget, x: Array, key: Array) -> Array:
        multiples, length = key.shape[2], key.shape[-1]
        entries = key.reshape(-1, multiples, length)
        out = np.empty((*x.shape[:-1], length), gadget.basis.dtype)
        for place in np.ndindex(x.shape[:-2]):
            factors = signed_digits(gadget, x[place][:, 1:])[0].T.reshape(-1)
            rows = entries[:, 0]
            if multiples > 1:
                rows, factors = entries[np.arange(len(entries)), abs(factors) - 1], np.sign(factors)
            total = _weighted_sum(factors, rows, gadget.basis.product)
            total[0] += int(x[place][0, 0])
            out[place] = total % gadget.basis.product
        return out


def _weighted_sum(factors: Array, rows: Array, modulus: int) -> Array:
    """sum_k factors[k] rows[k], as Python integers."""
    exact = np.int64 if int(abs(factors).sum()) * modulus < 1 << 63 else object
    return np.asarray(np.einsum("k,kn->n", factors.astype(exact), rows.astype(exact)), object)
