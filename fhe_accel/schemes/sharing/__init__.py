"""Additive secret sharing between two parties, and its conversions to and from Paillier.

Each function is one party's step, so a protocol decides how their results travel.

>>> first, second = share([3, -4], seed=1)
>>> reveal(add(first, first), add(second, second)).tolist()
[6, -8]
"""

from .conversion import h2s_mask, h2s_open, s2h
from .ring import add, multiply, random, reveal, share, subtract, truncate
from .triples import Triple, answer_triple, beaver_openings, beaver_product, offer_triple

__all__ = [
    "Triple",
    "add",
    "answer_triple",
    "beaver_openings",
    "beaver_product",
    "h2s_mask",
    "h2s_open",
    "multiply",
    "offer_triple",
    "random",
    "reveal",
    "s2h",
    "share",
    "subtract",
    "truncate",
]
