"""Wang et al.'s accelerator for third-generation FHE (docs/papers/fhew.md).

Polynomials move four coefficients a cycle, which two butterflies take. Each file is one block of
the paper's Figure 6.
"""

from .top import FhewTop
from .transform import FhewTransform

__all__ = ["FhewTop", "FhewTransform"]
