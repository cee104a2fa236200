"""The reference form of `kernels.slots`. Its composites need no more than their definitions."""

from ...kernels import Array, Backend, Basis
from ...numbers import bit_reversal


class Slots(Backend):
    def permute(self, basis: Basis, x: Array, exponent: int) -> Array:
        degree = x.shape[-1]
        natural = x[..., bit_reversal(degree)]
        sources = (exponent * bit_reversal(degree) + (exponent - 1) // 2) % degree
        return natural[..., sources].astype(basis.dtype)
