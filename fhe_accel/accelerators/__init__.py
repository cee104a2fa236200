"""The host side of each paper's machine: its instructions, driver and cycle model.

Importing this adds the machines' cores to the catalogue.
"""

import importlib
import pkgutil

from ..errors import InputError
from .base import Accelerator

__all__ = ["ACCELERATORS", "Accelerator"]

#: Each package here names its configuration's class `ACCELERATOR`.
ACCELERATORS: dict[str, type[Accelerator]] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").ACCELERATOR
    for module in pkgutil.iter_modules(__path__)
    if module.ispkg
}


def accelerator_of(choice: str | Accelerator) -> Accelerator:
    """A name stands for the default configuration."""
    if isinstance(choice, Accelerator):
        return choice
    if not isinstance(choice, str) or choice not in ACCELERATORS:
        raise InputError(
            f"There is no accelerator {choice!r}. Choose from {', '.join(ACCELERATORS)}."
        )
    return ACCELERATORS[choice]()
