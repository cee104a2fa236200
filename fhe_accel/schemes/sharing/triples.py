"""Beaver triples from Paillier, and the product of two shared values (Liang et al., Eq. 2)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import MismatchError
from ...kernels import Array
from ...numbers import integer
from ..paillier import Ciphertext, Packed, SecretKey
from .conversion import h2s_mask, h2s_open
from .ring import MODULUS, add, checked_shape, multiply, subtract


@dataclass(frozen=True, eq=False, repr=False)
class Triple:
    """One party's shares of random a and b, and of c = a b. Use it for one product only."""

    a: Array
    b: Array
    c: Array


def offer_triple(
    key: SecretKey, shape: int | tuple[int, ...]
) -> tuple[Ciphertext, Callable[[Packed], Triple]]:
    """The key owner's step: a message, and the function that makes its triple from the answer."""
    shares = key._random_words((2, *checked_shape(shape)))

    def finish(answer: Packed) -> Triple:
        a, b = shares[0], shares[1]
        return Triple(a, b, add(multiply(a, b), h2s_open(key, answer)))

    return key.encrypt(shares), finish


def answer_triple(offer: Ciphertext) -> tuple[Packed, Triple]:
    """The other party's step: the masked cross terms a0 b1 + b0 a1, and its own triple."""
    if offer.shape[:1] != (2,):
        raise MismatchError(f"An offer has the shape (2, ...), not {offer.shape}.")
    shares = offer.key._random_words(offer.shape)
    cross = offer.multiply(shares[::-1], bound=MODULUS - 1)
    answer, share = h2s_mask(cross[0] + cross[1])
    return answer, Triple(shares[0], shares[1], add(multiply(shares[0], shares[1]), share))


def beaver_openings(x: Any, y: Any, triple: Triple) -> Array:
    """Our shares of x - a and y - b, which both parties send."""
    if not np.shape(x) == np.shape(y) == triple.a.shape:
        raise MismatchError(
            f"Each product needs a triple of its own: the shapes are {np.shape(x)} and "
            f"{np.shape(y)}, and the triple's is {triple.a.shape}."
        )
    return np.stack([subtract(x, triple.a), subtract(y, triple.b)])


def beaver_product(ours: Array, theirs: Array, triple: Triple, *, party: int) -> Array:
    """Party 0's or 1's share of x y, from both parties' openings."""
    alpha, beta = add(ours, theirs)
    product = add(triple.c, add(multiply(alpha, triple.b), multiply(beta, triple.a)))
    return add(product, multiply(alpha, beta)) if integer("party", party, 0, 1) else product
