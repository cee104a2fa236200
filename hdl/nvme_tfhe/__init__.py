"""Ohba et al.'s computing engine for TFHE (docs/papers/nvme_tfhe.md)."""

from .goldilocks import GoldilocksMul, IntegratedButterfly
from .top import NvmeTfheTop

__all__ = ["GoldilocksMul", "IntegratedButterfly", "NvmeTfheTop"]
