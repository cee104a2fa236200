"""Gadget decomposition, and the products of RLWE ciphertexts with RGSW and switching keys.

An RLWE ciphertext is `[..., 2, limb, coefficient]`: a body and a mask, of phase body + mask s.
These kernels take and give it in *working form*. That is NTT form modulo primes, and coefficients
on the torus Z / 2^k, which has no NTT. Keys are in `Gadget.to_key_form`.
Equation numbers are those of Wang et al. (docs/papers/fhew.md).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import MismatchError, ParameterError
from ..numbers import GOLDILOCKS, is_power_of_two
from .basis import Array, Basis
from .dispatch import composite, primitive
from .placeholder import placeholder
from .polynomial import add, automorphism, intt, multiply_accumulate, ntt, scale
from .rns import convert

MAX_MODULUS_BITS = 62


@dataclass(frozen=True)
class Gadget:
    """Splits each limb into `digits` signed digits of base B = 2^`digit_bits`.

    The lowest `skipped_bits` are rounded away, which only a single limb allows. `basis` holds NTT
    primes, or one power of two.
    """

    basis: Basis
    digit_bits: int
    digits: int
    skipped_bits: int = 0

    def __post_init__(self) -> None:
        bits = (max(self.basis) - 1).bit_length()
        if bits > MAX_MODULUS_BITS:
            raise ParameterError(f"A gadget takes moduli of {MAX_MODULUS_BITS} bits, not {bits}.")
        if min(self.digit_bits, self.digits) < 1 or self.skipped_bits < 0:
            raise ParameterError("A gadget needs at least one digit, of at least one bit.")
        if not self.shifts[-1] < bits <= self.shifts[-1] + self.digit_bits:
            raise ParameterError(
                f"{self.digits} digits of {self.digit_bits} bits above {self.skipped_bits} skipped "
                f"bits do not end at the top of a {bits}-bit modulus."
            )
        if len(self.basis) > 1 and (self.skipped_bits or any(map(is_power_of_two, self.basis))):
            raise ParameterError("A gadget on several limbs needs primes, and can skip no bits.")

    @classmethod
    def covering(cls, basis: Basis, digit_bits: int, digits: int | None = None) -> "Gadget":
        """The highest `digits` digits, or by default as many as cover the modulus."""
        bits = (max(basis) - 1).bit_length()
        digits = -(-bits // digit_bits) if digits is None else digits
        return cls(basis, digit_bits, digits, max(0, bits - digits * digit_bits))

    def __len__(self) -> int:
        """The digits of one polynomial, all limbs together: the paper's dc."""
        return len(self.basis) * self.digits

    @cached_property
    def shifts(self) -> tuple[int, ...]:
        return tuple(self.skipped_bits + j * self.digit_bits for j in range(self.digits))

    @cached_property
    def offset(self) -> int:
        """Added before the bits are cut. It rounds the skipped bits, and centres the digits."""
        return sum((1 << shift) // 2 for shift in self.shifts)

    @cached_property
    def weights(self) -> tuple[tuple[int, ...], ...]:
        """The residues of each digit's weight: 2^shift on its own limb, and 0 on the others."""
        return tuple(
            self.basis.reduce((q == own) << shift for q in self.basis)
            for own in self.basis
            for shift in self.shifts
        )

    @property
    def is_torus(self) -> bool:
        return is_power_of_two(self.basis.moduli[0])

    @cached_property
    def transform(self) -> Basis:
        """Where products are taken. On the torus they are exact in the Goldilocks field."""
        return Basis((GOLDILOCKS,)) if self.is_torus else self.basis

    def to_coefficients(self, x: Array) -> Array:
        return x if self.is_torus else intt(self.basis, x)

    def to_working_form(self, x: Array) -> Array:
        return x if self.is_torus else ntt(self.basis, x)

    def to_key_form(self, x: Array) -> Array:
        """From coefficients. On the torus it is pre-scaled by the 1/N of the inverse NTT."""
        if not self.is_torus:
            return ntt(self.basis, x)
        field = self.transform
        lifted = ntt(field, convert(self.basis, field, x))
        return scale(field, lifted, (pow(x.shape[-1], -1, GOLDILOCKS),), (0,))


@primitive
def decompose(gadget: Gadget, x: Array) -> Array:
    """The digits of `[..., limb, coefficient]`, as `[..., digit, limb, coefficient]` residues.

    With u = centre(x_i, q_i) + offset, digit j of limb i is (floor(u / 2^shift_j) mod B) - B/2,
    and the highest is floor(u / 2^shift_j). Each is reduced over `gadget.transform`.
    """
    if x.shape[-2:-1] != (len(gadget.basis),):
        raise MismatchError(
            f"Expected [..., {len(gadget.basis)} limbs, coefficient], got {x.shape}."
        )
    shape = (*x.shape[:-2], len(gadget), len(gadget.transform), x.shape[-1])
    return placeholder(shape, gadget.transform.dtype)


@primitive
def multiply_monomial(basis: Basis, x: Array, exponents: Array) -> Array:
    """x X^exponent mod X^N + 1 on coefficients. The exponents broadcast over the leading axes."""
    batch = np.broadcast_shapes(x.shape[:-2], exponents.shape)
    return placeholder((*batch, *x.shape[-2:]), basis.dtype)


def product_batch(gadget: Gadget, x: Array, key: Array) -> tuple[int, ...]:
    """The leading axes of a `gadget_product`. It raises if the operands do not fit."""
    rows = x.shape[-3] * len(gadget)
    expected = (rows, 2, len(gadget.transform), x.shape[-1])
    if key.shape[-4:] != expected or x.shape[-2] != len(gadget.basis):
        raise MismatchError(f"{x.shape} needs a key that ends in {expected}, not {key.shape}.")
    if gadget.is_torus and rows * x.shape[-1] * gadget.basis.product << gadget.digit_bits > 1 << 64:
        raise ParameterError(
            "This product would overflow the Goldilocks field. Use smaller digits."
        )
    return np.broadcast_shapes(x.shape[:-3], key.shape[:-4])


@composite
def gadget_product(gadget: Gadget, x: Array, key: Array) -> Array:
    """sum_row digit[row] key[row] in working form, for the digits of every part of x in turn.

    x is `[..., part, limb, coefficient]` coefficients, and the key `[..., row, 2, limb, N]`.
    """
    product_batch(gadget, x, key)
    field = gadget.transform
    digits = ntt(field, decompose(gadget, x))
    digits = digits.reshape(*x.shape[:-3], 1, key.shape[-4], *digits.shape[-2:])
    total = multiply_accumulate(field, digits, key.swapaxes(-3, -4))
    if not gadget.is_torus:
        return total
    # The kernel `intt` divides by N, which the key has done already.
    return convert(field, gadget.basis, intt(field, scale(field, total, (x.shape[-1],), (0,))))


@composite
def external_product(gadget: Gadget, x: Array, rgsw: Array) -> Array:
    """RLWE(m1) times RGSW(m2) is RLWE(m1 m2) (Eq. 5).

    The rows of RGSW(m) encrypt m times each weight, and then m s times each weight (Eq. 3).
    """
    return gadget_product(gadget, gadget.to_coefficients(x), rgsw)


@composite
def substitution(gadget: Gadget, x: Array, exponent: int, key: Array) -> Array:
    """A phase p(X) becomes p(X^exponent), under the key's secret (Section 3.2).

    The key's rows encrypt s(X^exponent) times each weight. Exponent 1 is a key switch (Eq. 9).
    """
    image = automorphism(gadget.basis, gadget.to_coefficients(x), exponent)
    switched = gadget_product(gadget, image[..., 1:, :, :], key)
    body = add(gadget.basis, switched[..., 0, :, :], gadget.to_working_form(image[..., 0, :, :]))
    return np.stack([body, switched[..., 1, :, :]], axis=-3)
