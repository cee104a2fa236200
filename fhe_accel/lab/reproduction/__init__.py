"""The papers' tables, with our figures beside the printed ones (docs/reproduce.md)."""

from .cells import Cell, reproduce
from .table import Experiment, Printed, Table, Value, grid, tabulate

__all__ = ["Cell", "Experiment", "Printed", "Table", "Value", "grid", "reproduce", "tabulate"]
