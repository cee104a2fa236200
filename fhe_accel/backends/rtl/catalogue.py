"""The cores by name. One entry makes a core available to every command."""

import re
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import hdl
from ...errors import Error, InputError
from .core import AmaranthCore, Core
from .roles import Role

#: A name in the catalogue, "file.py:NAME", a `Core`, or an Amaranth class with a `role`.
CoreLike = str | Core | Callable[..., Any]

CATALOGUE: dict[str, Core] = {}


def register_core(
    name: str, core: Core | Callable[..., Any], *, role: Role | str | None = None
) -> Core:
    """Add a core, or replace one that was added before.

    `core` is a `VerilogCore`, or a class or function that makes an Amaranth component. `role` is
    "modadd", "modmul" or "ntt", and defaults to the class's own.
    """
    if name in _BUILT_IN:
        raise InputError(f"{name} is a built-in core. Choose another name.")
    CATALOGUE[name] = core if isinstance(core, Core) else AmaranthCore(name, core, role)
    return CATALOGUE[name]


def resolve(core: CoreLike, role: str | None = None) -> Core:
    """The core that a user means. If `role` is given, the core must have it."""
    if isinstance(core, str):
        found = _load(core, role) if re.search(r"\.py(:|$)", core) else CATALOGUE.get(core)
        if found is None:
            raise InputError(
                f"There is no core {core!r}. Choose from {', '.join(CATALOGUE)}, or file.py:NAME."
            )
    elif isinstance(core, Core):
        found = core
    elif callable(core):
        name = re.sub(r"\W", "", getattr(core, "__name__", "core"), flags=re.ASCII)
        found = AmaranthCore(name, core, getattr(core, "role", role))
    else:
        raise InputError(
            f"A core is a name, a VerilogCore or an Amaranth class, not a {type(core).__name__}."
        )
    if role is not None and found.role != role:
        raise InputError(f"{found.name} is a {found.role} core, so it cannot stand in for {role}.")
    return found


def load_name(reference: str) -> Any:
    """Run the user's file of a "file.py:NAME", and give what it calls NAME."""
    path, _, name = reference.rpartition(":")
    if not path or not name:
        raise InputError(
            f"Write {reference.rstrip(':')}:NAME, with the name of a value in that file."
        )
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        names = runpy.run_path(str(Path(path).absolute()))
    except Error:
        raise
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(Path(path).absolute())
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    if name not in names:
        found = ", ".join(key for key in names if not key.startswith("_"))
        raise InputError(f"{path} defines no {name}. It has: {found or 'nothing'}.")
    return names[name]


def _load(reference: str, role: str | None) -> Core:
    return resolve(load_name(reference), role)


def add_built_in(core: Core) -> Core:
    """For the accelerators, whose cores are declared above this layer."""
    _BUILT_IN.add(core.name)
    CATALOGUE[core.name] = core
    return core


_BUILT_IN: set[str] = set()
_GENERAL = {
    "modadd": hdl.ModAdd,
    "modmul": hdl.ModMul,
    "modmul_montgomery": hdl.MontgomeryMul,
    "modmul_shoup": hdl.ShoupMul,
    "modmul_special": hdl.SpecialMul,
    "ntt": hdl.Ntt,
    "ntt_fused": hdl.FusedNtt,
}
for _name, _build in _GENERAL.items():
    add_built_in(AmaranthCore(_name, _build))
