"""SHAPER (Liang et al.): Paillier and secret sharing behind a VLIW instruction set."""

from .engine import Engine
from .top import Shaper

__all__ = ["Engine", "Shaper"]
