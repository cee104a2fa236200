"""The Trident accelerator (Zhang et al., Section IV)."""

from .blake2b import Blake2b
from .curve import CurveCores
from .top import Trident

__all__ = ["Blake2b", "CurveCores", "Trident"]
