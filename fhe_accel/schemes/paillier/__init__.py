"""Paillier's scheme in the form of Damgård, Jurik and Nielsen: sums of signed integers and reals.

>>> keys = keygen(PRESETS["n2048"], seed=1)
>>> x = keys.public.encrypt([1, -2, 3])
>>> keys.secret.decrypt(x * -4 + x + 5).tolist()
[2, 11, -4]
"""

from .ciphertext import Ciphertext, stack
from .keys import Keys, PublicKey, SecretKey, keygen
from .packing import Packed, pack
from .parameters import PRESETS, Parameters

__all__ = [
    "PRESETS",
    "Ciphertext",
    "Keys",
    "Packed",
    "Parameters",
    "PublicKey",
    "SecretKey",
    "keygen",
    "pack",
    "stack",
]
