"""The kernels of CKKS, on polynomials that stay in NTT form (Poseidon, Section II-A).

Bases here are sets: a prime may stand at different places in two of them. `lift` is as in
`kernels.rns`. A ciphertext is `[part, limb, coefficient]`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..errors import MismatchError
from ..numbers import bit_reversal
from .basis import Array, Basis
from .dispatch import composite, primitive
from .placeholder import placeholder
from .polynomial import add, combine, intt, multiply_accumulate, ntt, require_automorphism, scale
from .rns import convert, exact_plan, follow, quotients

#: The size of the words in which `embed` takes an integer.
WORD_BITS = 28


@dataclass(frozen=True)
class HybridGadget:
    """Where a hybrid key switch works: `digits` split `basis`, and `extended` adds the primes P."""

    basis: Basis
    extended: Basis
    digits: tuple[Basis, ...]


def without(basis: Basis, other: Basis) -> Basis:
    return Basis(tuple(q for q in basis if q not in other.moduli))


def on_limbs(source: Basis, target: Basis, x: Array) -> Array:
    """The limbs of x in the order of `target`, and zeros where x has none. A view, if it can be."""
    places = [source.moduli.index(q) if q in source.moduli else None for q in target]
    if places[0] is not None and places == list(range(places[0], places[0] + len(places))):
        return x[..., places[0] : places[0] + len(places), :]
    zero = np.zeros_like(x[..., 0, :])
    return np.stack([zero if i is None else x[..., i, :] for i in places], axis=-2)


@lru_cache(maxsize=256)
def permutation(degree: int, exponent: int) -> Array:
    """For each place of `permute`'s result, the place of its operand that it comes from."""
    order = bit_reversal(degree)
    return order[(2 * order + 1) * exponent % (2 * degree) // 2].astype(np.uint32)


@primitive
def permute(basis: Basis, x: Array, exponent: int) -> Array:
    """ntt(automorphism(intt(x), g)): out[rev(t)] = x[rev(g t + (g - 1)/2 mod N)], for an odd g."""
    if x.shape[-2:-1] != (len(basis),):
        raise MismatchError(f"Expected [..., {len(basis)} limbs, coefficient], got {x.shape}.")
    require_automorphism(x.shape[-1], exponent)
    return placeholder(x.shape, basis.dtype)


@composite
def embed(basis: Basis, words: Array) -> Array:
    """ntt(sum_i words[i] 2^(28 i) - 2^(28 count - 1)), from `[..., count, coefficient]` words."""
    count = words.shape[-2]
    matrix = tuple(tuple(pow(2, WORD_BITS * i, q) for i in range(count)) for q in basis)
    offsets = basis.residues(-(1 << WORD_BITS * count - 1))
    return ntt(basis, combine(Basis((1 << WORD_BITS,) * count), basis, words, matrix, offsets))


@composite
def rescale(source: Basis, target: Basis, x: Array, factor: int) -> Array:
    """factor x T / S in the target basis, where S and T are the two bases' products.

    The primes that only the target has multiply x, and the product D of those that only the source
    has divides it. What is subtracted first is the residue modulo D that `convert_exact` gives, so
    the quotient is rounded to the nearest integer. This is Rescale, and ModDown (Eq. 2).
    """
    dropped = without(source, target)
    factor *= without(target, source).product
    own = on_limbs(source, target, x)
    scaled = scale(target, own, quotients(target, factor, dropped.product), target.residues(0))
    if not dropped:
        return scaled
    remainder = intt(dropped, on_limbs(source, dropped, x))
    plan = exact_plan(dropped, target, factor, -dropped.product)
    return add(target, scaled, ntt(target, follow(plan, dropped, target, remainder)))


@composite
def mod_up(gadget: HybridGadget, x: Array) -> Array:
    """ModUp (Eq. 3): each digit's lift, as `[digit, limb, coefficient]` over `extended`."""
    lifted = []
    for digit in gadget.digits:
        own, others = on_limbs(gadget.basis, digit, x), without(gadget.extended, digit)
        limbs = np.concatenate([own, ntt(others, convert(digit, others, intt(digit, own)))])
        lifted.append(on_limbs(digit + others, gadget.extended, limbs))
    return np.stack(lifted)


@composite
def inner_product(basis: Basis, weights: Array, ciphertexts: Array, addend: Array) -> Array:
    """addend + sum_term weights[term] ciphertexts[term]. The addend has none, one or both parts."""
    total = multiply_accumulate(basis, weights, ciphertexts.swapaxes(0, 1))
    if not (count := len(addend)):
        return total
    return np.concatenate([add(basis, total[:count], addend), total[count:]])


@composite
def ntt_key_switch(
    gadget: HybridGadget, target: Basis, x: Array, key: Array, addend: Array
) -> Array:
    """Keyswitch: rescale(P addend + sum_d mod_up(x)[d] key[d]) from `extended` to the target.

    The key is `[digit, 2, limb, coefficient]`. A target below `gadget.basis` folds a Rescale into
    the ModDown, which saves its transforms.
    """
    raised = rescale(gadget.basis, gadget.extended, addend, 1)
    total = inner_product(gadget.extended, mod_up(gadget, x), key, raised)
    return rescale(gadget.extended, target, total, 1)


@composite
def rotate(gadget: HybridGadget, x: Array, key: Array, exponent: int) -> Array:
    """Rotation: permute(ntt_key_switch(x)). The key leads to the secret that is permuted to s."""
    return permute(gadget.basis, ntt_key_switch(gadget, gadget.basis, x[1], key, x[:1]), exponent)
