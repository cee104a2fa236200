"""A grid of cores and parameters, as one table."""

from .grid import sweep
from .pareto import pareto_plot

__all__ = ["pareto_plot", "sweep"]
