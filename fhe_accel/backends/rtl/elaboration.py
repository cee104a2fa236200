"""From Amaranth to RTLIL, in a time that a design of ten million wires can bear.

Amaranth keeps a Python object for each bit of each signal. Four of its steps then take far longer
than the rest, and each has a short cut here that gives the same text.

Amaranth has no supported hook for those steps, so the short cuts replace its private methods.
pyproject.toml caps its version, and `_require_known_amaranth` refuses code that has changed.
"""

import gc
import hashlib
import inspect
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import amaranth
from amaranth.back import rtlil
from amaranth.hdl import _nir

from ...errors import ToolError
from ...hdl.pipeline import UNINITIALISED

#: Of the source of the two modules that the short cuts reach into, as Amaranth 0.5.10 has them.
_KNOWN_DIGEST = "70aba8ccab4e3411"
#: The short cuts replace Amaranth's methods for a while, so one design is converted at a time.
_LOCK = threading.RLock()

_PLAIN_RAM = re.compile(
    rf"attribute \\{UNINITIALISED} 1\n(?: *attribute .*\n)*\s*memory .* \\(\S+)\n"
)
_CONTENT = re.compile(
    r'  cell \$meminit_v2 \S+\n    parameter \\MEMID "\\\\(\S+)"\n(?:    .*\n)*  end\n'
)


@cache
def _require_known_amaranth() -> None:
    source = inspect.getsource(rtlil) + inspect.getsource(_nir)
    if hashlib.sha256(source.encode()).hexdigest()[:16] != _KNOWN_DIGEST:
        raise ToolError(
            f"Amaranth {amaranth.__version__} has other internals than those that fhe_accel's "
            "elaboration was checked against. Run: pip install amaranth==0.5.10"
        )


def _emit_without_content(original: Any, emitter: Any, index: int, cell: Any) -> None:
    """Amaranth takes microseconds for each bit of an initialiser that `to_rtlil` would remove."""
    if UNINITIALISED in cell.attributes:
        cell.init = ()
    original(emitter, index, cell)


def _unchecked_value(cls: Any, nets: Any = ()) -> Any:
    """Amaranth asserts the type of each net again whenever a value is copied or sliced."""
    return tuple.__new__(cls, (nets,) if isinstance(nets, int) else nets)


def _driving_cells(netlist: Any, nets: Any) -> set[int]:
    """A negative net stands for another net, and the rest hold their cell above bit 16."""
    cells, connections = set(), netlist.connections
    for net in nets:
        steps = 0
        while net < 0:
            net, steps = connections[net], steps + 1
            if steps > len(connections):
                raise CycleError
        cells.add(net >> 16)
    return cells


def _check_each_cell(original: Any, netlist: Any) -> None:
    """A loop through bits is one through their cells. Only then is the slow check needed."""
    clocked = _nir.Top, _nir.FlipFlop, _nir.SyncReadPort, _nir.Instance
    try:
        _driving_cells(netlist, netlist.connections.values())
        sources = {
            number: _driving_cells(netlist, cell.input_nets())
            for number, cell in enumerate(netlist.cells)
            if not isinstance(cell, clocked)
        }
        TopologicalSorter(sources).prepare()
    except CycleError:
        original(netlist)


@contextmanager
def _replaced(owner: type, name: str, method: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _before(owner: type, name: str, function: Any) -> AbstractContextManager[None]:
    """Replace a method by a function that gets the original as its first argument."""
    original = getattr(owner, name)
    return _replaced(owner, name, lambda *arguments: function(original, *arguments))


@contextmanager
def without_collection() -> Iterator[None]:
    """The collector would walk those objects again and again, and none of them is garbage yet."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _uninitialised(module: str) -> str:
    plain = set(_PLAIN_RAM.findall(module))
    return _CONTENT.sub(lambda cell: "" if cell[1] in plain else cell[0], module)


def to_rtlil(name: str, component: Any) -> str:
    """Amaranth initialises every memory. Those marked as plain RAM lose that here."""
    _require_known_amaranth()
    with (
        _LOCK,
        without_collection(),
        _before(rtlil.ModuleEmitter, "emit_memory", _emit_without_content),
        _before(_nir.Netlist, "check_comb_cycles", _check_each_cell),
        _replaced(_nir.Value, "__new__", staticmethod(_unchecked_value)),
    ):
        text = rtlil.convert(component, name=name, emit_src=False)
    return "".join(map(_uninitialised, re.split(r"(?m)^(?=module )", text)))
