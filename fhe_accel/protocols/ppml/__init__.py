"""Logistic regression between two parties that hold different columns of the same rows."""

from ..dialogue import Link
from .local import Training, matrix_vector, predict, train, train_in_the_clear
from .model import Model
from .settings import Settings

__all__ = [
    "Link",
    "Model",
    "Settings",
    "Training",
    "matrix_vector",
    "predict",
    "train",
    "train_in_the_clear",
]
