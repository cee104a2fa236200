"""Kernels on LWE ciphertexts.

One is `[..., limb, 1 + n]`: a body and then a mask, whose phase is body + <mask, s>.
"""

import numpy as np

from ..errors import MismatchError
from ..numbers import is_power_of_two
from .basis import Array, Basis
from .dispatch import composite, primitive
from .gadget import Gadget
from .placeholder import placeholder
from .polynomial import subtract


@composite
def extract_sample(basis: Basis, x: Array) -> Array:
    """From an RLWE ciphertext's coefficients, the LWE ciphertext of its phase's constant term."""
    body, mask = x[..., 0, :, :], x[..., 1, :, :]
    wrapped = mask[..., :0:-1]
    negated = subtract(basis, np.zeros_like(wrapped), wrapped)
    return np.concatenate([body[..., :1], mask[..., :1], negated], axis=-1)


@primitive
def round_to_modulus(source: Basis, target: Basis, x: Array) -> Array:
    """floor((x p + floor(q/2)) / q) mod p, from one limb q to one limb p."""
    if len(source) != 1 or len(target) != 1 or x.shape[-2:-1] != (1,):
        raise MismatchError(f"Only single limbs are rounded, and this has the shape {x.shape}.")
    return placeholder(x.shape, target.dtype)


@primitive
def centre_rounding(source: Basis, target: Basis, x: Array) -> Array:
    """Adds floor(sum_i e_i / 2) to the body, where rounding mask_i to `target` loses e_i.

    Both moduli are powers of two, and e_i = ((mask_i + h) mod 2h) - h for h = q / 2p. A binary
    secret's mean is 1/2, so this halves the variance that `round_to_modulus` then adds.
    """
    moduli = source.product, target.product
    if not all(map(is_power_of_two, moduli)) or moduli[0] <= moduli[1] or x.shape[-2:-1] != (1,):
        raise MismatchError(f"{x.shape} cannot be centred from {moduli[0]} to {moduli[1]}.")
    return placeholder(x.shape, source.dtype)


@primitive
def lwe_key_switch(gadget: Gadget, x: Array, key: Array) -> Array:
    """(body, 0, ...) plus the sum over i and j of term(d_ij), where d_ij is digit j of mask_i.

    The key is `[i, j, multiple, 1 limb, 1 + n]`, and entry m encrypts (m + 1) 2^shift_j s_i. With
    one multiple, term(d) = d key[i, j, 0]. With B/2 of them, term(d) = sign(d) key[i, j, |d| - 1],
    which adds less noise.
    """
    rows = (x.shape[-1] - 1, gadget.digits)
    forms = [(*rows, multiples, 1) for multiples in (1, 1 << gadget.digit_bits - 1)]
    if x.shape[-2:-1] != (1,) or len(gadget.basis) != 1 or key.shape[:-1] not in forms:
        raise MismatchError(f"A key of shape {key.shape} cannot switch ciphertexts {x.shape}.")
    return placeholder((*x.shape[:-1], key.shape[-1]), gadget.basis.dtype)
