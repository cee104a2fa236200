"""Private set intersection by encrypted table lookup (Wang et al., Section 3; docs/fhew.md)."""

from .matching import Report, match_keys
from .parameters import PRESETS, Encryption, Parameters, choose_parameters
from .receiver import Receiver
from .sender import Sender

__all__ = [
    "PRESETS",
    "Encryption",
    "Parameters",
    "Receiver",
    "Report",
    "Sender",
    "choose_parameters",
    "match_keys",
]
