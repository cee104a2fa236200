"""Homomorphic-encryption accelerators: one protocol, the same bits in Python, Rust and RTL."""

from .errors import (
    Error,
    FormatError,
    InputError,
    LockstepError,
    MismatchError,
    MissingKeyError,
    NoiseError,
    ParameterError,
    ProtocolError,
    SimulationError,
    ToolError,
)
from .numbers import GOLDILOCKS, ntt_primes
from .ring import Ring
from .selection import backend_names, use_backend

__version__ = "0.1.0"

__all__ = [
    "GOLDILOCKS",
    "Error",
    "FormatError",
    "InputError",
    "LockstepError",
    "MismatchError",
    "MissingKeyError",
    "NoiseError",
    "ParameterError",
    "ProtocolError",
    "Ring",
    "SimulationError",
    "ToolError",
    "backend_names",
    "ntt_primes",
    "use_backend",
]
