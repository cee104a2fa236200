"""Private set intersection by encrypted table lookup (Wang et al., Section 3; docs/fhew.md)."""

from .parameters import PRESETS, Encryption, Parameters, choose_parameters
from .receiver import Receiver
from .sender import Sender

__all__ = [
    "PRESETS",
    "Encryption",
    "Parameters",
    "Receiver",
    "Sender",
    "choose_parameters",
]
