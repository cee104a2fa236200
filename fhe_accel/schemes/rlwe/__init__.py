"""Ring LWE, as the lattice schemes share it.

A ciphertext is an array `[..., part, limb, coefficient]`, and its phase is sum_k part_k s^k.
The modules `lwe`, `rgsw`, `expansion`, `lookup` and `variance` hold what the bootstrapped schemes
add to that.
"""

from .keys import Secret, Seeded, SeededStack, encrypt_zero, read_switching_key
from .lattice import Lattice
from .operations import add_to_body, relinearise, substitute, switch_modulus

__all__ = [
    "Lattice",
    "Secret",
    "Seeded",
    "SeededStack",
    "add_to_body",
    "encrypt_zero",
    "read_switching_key",
    "relinearise",
    "substitute",
    "switch_modulus",
]
