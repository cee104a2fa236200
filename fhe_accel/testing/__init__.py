"""For our tests and for yours: a pytest plugin, hypothesis strategies and plain oracles."""

from .oracles import schoolbook

__all__ = ["schoolbook"]
