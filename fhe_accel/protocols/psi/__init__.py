"""Private set intersection on BFV, in the style of APSI (docs/psi.md)."""

from . import trident
from .matching import Report, Result, intersect
from .parameters import Parameters
from .planner import choose_parameters
from .receiver import Receiver
from .sender import Sender

__all__ = [
    "Parameters",
    "Receiver",
    "Report",
    "Result",
    "Sender",
    "choose_parameters",
    "intersect",
    "trident",
]
