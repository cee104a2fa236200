"""The kernels that every scheme is written on, and that every backend computes bit for bit."""

from .basis import Array, Basis
from .curve import blake2b, curve_lift, curve_multiply
from .dispatch import KERNELS, Backend, Kernel, activate, active_backend, composite, primitive
from .group import RISTRETTO_ORDER, ristretto_map_multiply, ristretto_multiply, sha512
from .interpolation import from_roots, interpolate, taylor_shift
from .polynomial import (
    add,
    automorphism,
    combine,
    intt,
    multiply,
    multiply_accumulate,
    ntt,
    scale,
    subtract,
)
from .rns import convert, convert_exact, divide, key_switch, tensor

__all__ = [
    "KERNELS",
    "RISTRETTO_ORDER",
    "Array",
    "Backend",
    "Basis",
    "Kernel",
    "activate",
    "active_backend",
    "add",
    "automorphism",
    "blake2b",
    "combine",
    "composite",
    "convert",
    "convert_exact",
    "curve_lift",
    "curve_multiply",
    "divide",
    "from_roots",
    "interpolate",
    "intt",
    "key_switch",
    "multiply",
    "multiply_accumulate",
    "ntt",
    "primitive",
    "ristretto_map_multiply",
    "ristretto_multiply",
    "scale",
    "sha512",
    "subtract",
    "taylor_shift",
    "tensor",
]
