"""Polynomial rings, sampling and the security tables."""

from .ring import Ring

__all__ = ["Ring"]
