"""Poseidon's operators (Section IV) and its top level. MA is `ModAdd`, and NTT `FusedNtt`."""

from ..operators import Mm, Sbt
from .automorphism import Auto, HfAuto
from .top import Poseidon

__all__ = ["Auto", "HfAuto", "Mm", "Poseidon", "Sbt"]
