"""Looking cores up."""

from collections.abc import Mapping
from typing import Any

from .. import accelerators  # noqa: F401 (it adds their cores to the catalogue)
from ..backends.rtl.catalogue import CATALOGUE, CoreLike, resolve
from ..backends.rtl.core import Core
from ..backends.rtl.unit import Circuit

Parameters = Mapping[str, Any] | None


def core(name: CoreLike, /, **parameters: Any) -> Core:
    """A core with some parameters fixed, such as `core("ntt", butterflies=16)`."""
    return resolve(name)._with_parameters(**parameters)


def cores(*names: CoreLike) -> list[dict[str, Any]]:
    """The name, role and default parameters of the given cores, or of the whole catalogue."""
    found = {entry.name: entry for entry in map(resolve, names)} or CATALOGUE
    return [
        {"name": name, "role": entry.role, "parameters": dict(entry.parameters)}
        for name, entry in found.items()
    ]


def circuit_of(name: CoreLike, parameters: Parameters, more: Mapping[str, Any]) -> Circuit:
    """The lab's functions take a core's parameters as a mapping, as keywords, or both."""
    return resolve(name)._circuit(**{**(parameters or {}), **more})
