"""From Amaranth to RTLIL, in a time that a design of ten million wires can bear.

Amaranth keeps a Python object for each bit of each signal. Four of its steps then take far longer
than the rest, and each has a short cut here that gives the same text.
"""

import gc
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any
from unittest import mock

from amaranth.back import rtlil
from amaranth.hdl import _nir

from ...hdl.pipeline import UNINITIALISED

_emit_memory = rtlil.ModuleEmitter.emit_memory
_check_each_bit = _nir.Netlist.check_comb_cycles
_CLOCKED = _nir.Top, _nir.FlipFlop, _nir.SyncReadPort, _nir.Instance
#: The short cuts replace Amaranth's methods for a while, so one design is converted at a time.
_LOCK = threading.RLock()

_PLAIN_RAM = re.compile(rf"attribute \\{UNINITIALISED} 1\n\s*memory .* \\(\S+)\n")
_CONTENT = re.compile(
    r'  cell \$meminit_v2 \S+\n    parameter \\MEMID "\\\\(\S+)"\n(?:    .*\n)*  end\n'
)


def _emit_without_content(emitter: Any, index: int, cell: Any) -> None:
    """Amaranth takes microseconds for each bit of an initialiser that `to_rtlil` would remove."""
    if UNINITIALISED in cell.attributes:
        cell.init = ()
    _emit_memory(emitter, index, cell)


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


def _check_each_cell(netlist: Any) -> None:
    """A loop through bits is one through their cells. Only then is the slow check needed."""
    try:
        _driving_cells(netlist, netlist.connections.values())
        sources = {
            number: _driving_cells(netlist, cell.input_nets())
            for number, cell in enumerate(netlist.cells)
            if not isinstance(cell, _CLOCKED)
        }
        TopologicalSorter(sources).prepare()
    except CycleError:
        _check_each_bit(netlist)


@contextmanager
def _without_collection() -> Iterator[None]:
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
    with (
        _LOCK,
        _without_collection(),
        mock.patch.object(rtlil.ModuleEmitter, "emit_memory", _emit_without_content),
        mock.patch.object(_nir.Netlist, "check_comb_cycles", _check_each_cell),
        mock.patch.object(_nir.Value, "__new__", staticmethod(_unchecked_value)),
    ):
        text = rtlil.convert(component, name=name, emit_src=False)
    return "".join(map(_uninitialised, re.split(r"(?m)^(?=module )", text)))
