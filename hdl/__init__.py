"""Amaranth cores. This package imports only Amaranth and itself, never the code that judges it.

Every core has an operand stream `i` and a result stream `o`, and is correct under any
back-pressure. Its other inputs are settings, which must hold still while it has work in flight.
"""

from .arithmetic import ModAdd, ModMul
from .ntt import Ntt

__all__ = ["ModAdd", "ModMul", "Ntt"]
