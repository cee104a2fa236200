"""Private set intersection on BFV, in the style of APSI (docs/psi.md)."""

from .matching import intersect
from .parameters import Parameters
from .planner import choose_parameters
from .receiver import Receiver
from .report import Report, Result
from .sender import Sender

__all__ = [
    "Parameters",
    "Receiver",
    "Report",
    "Result",
    "Sender",
    "choose_parameters",
    "intersect",
]
