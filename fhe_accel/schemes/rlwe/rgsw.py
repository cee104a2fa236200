"""RGSW ciphertexts and gadget switching keys. Equation numbers are Wang et al.'s.

RLWE'(m) is `[digit, *RLWE]`, whose rows encrypt m times each weight of the gadget (Eq. 4).
RGSW(m) is RLWE'(m) followed by RLWE'(m s). Eq. 3 has -z for s, because its phase is b - a z.
"""

import numpy as np

from ... import kernels
from ...kernels import Array
from ...kernels.gadget import Gadget, external_product
from ...ring.sampling import Stream
from ...ring.values import small_to_residues
from .keys import Secret, Seeded


def weighted(gadget: Gadget, message: Array) -> Array:
    """`[..., limb, coefficient]` times each weight, as `[..., digit, limb, coefficient]`."""
    basis, zero = gadget.basis, gadget.basis.residues(0)
    return np.stack([kernels.scale(basis, message, w, zero) for w in gadget.weights], axis=-3)


def encrypt(secret: Secret, gadget: Gadget, message: Array, stream: Stream) -> Seeded:
    """RGSW of `[..., limb, coefficient]` coefficients."""
    halves = [weighted(gadget, m) for m in (message, secret.times(gadget.basis, message))]
    return secret.encrypt(gadget.basis, np.concatenate(halves, axis=-3), stream)


def switching_key(
    secret: Secret, gadget: Gadget, source: Secret, stream: Stream, exponent: int = 1
) -> Seeded:
    """RLWE'(source(X^exponent)) under `secret`, for the kernel `substitution` (Eq. 8)."""
    basis = gadget.basis
    image = kernels.automorphism(basis, small_to_residues(basis, source.coefficients), exponent)
    return secret.encrypt(basis, weighted(gadget, image), stream)


def conversion_key(secret: Secret, gadget: Gadget, stream: Stream) -> Seeded:
    """RGSW(s), which `convert` needs."""
    return encrypt(secret, gadget, small_to_residues(gadget.basis, secret.coefficients), stream)


def convert(gadget: Gadget, half: Array, key: Array) -> Array:
    """RGSW(m) from RLWE'(m) and RGSW(s) (Eq. 12). It multiplies the noise by s."""
    return np.concatenate([half, external_product(gadget, half, key)], axis=-4)


def cmux(gadget: Gadget, selector: Array, if_zero: Array, if_one: Array) -> Array:
    """Select by an encrypted bit (Eq. 6)."""
    difference = kernels.subtract(gadget.basis, if_one, if_zero)
    return kernels.add(gadget.basis, if_zero, external_product(gadget, difference, selector))
