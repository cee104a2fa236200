"""Puts an outside Verilog module behind our flat ports."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Instance, Module, Signal
from amaranth.lib import wiring

from .ports import Ports


class Pin(NamedTuple):
    """One port of the outside module."""

    name: str
    direction: str
    width: int
    inverted: bool = False


class Adapter(wiring.Component):
    """`pins` lists the pins behind each of our ports, lowest bits first.

    An output of ours that has no pins is always 1.
    """

    def __init__(
        self,
        top: str,
        parameters: Mapping[str, int],
        ports: Ports,
        pins: Mapping[str, Sequence[Pin]],
    ) -> None:
        self._top, self._parameters, self._pins, self._flat = top, parameters, pins, ports.flat()
        super().__init__(ports.members())

    def elaborate(self, platform: object) -> Module:
        m = Module()
        connections = [("p", name, value) for name, value in self._parameters.items()]
        for name, (direction, _) in self._flat.items():
            port, pins = getattr(self, name), self._pins.get(name, ())
            theirs = [Signal(pin.width, name=f"pin_{pin.name}") for pin in pins]
            connections += [
                (pin.direction[0], pin.name, wire) for pin, wire in zip(pins, theirs, strict=True)
            ]
            flips = Cat(Const(-pin.inverted, pin.width) for pin in pins)
            if direction == "output":
                m.d.comb += port.eq(Cat(theirs) ^ flips if pins else 1)
            elif pins:
                m.d.comb += Cat(theirs).eq(
                    port ^ flips if any(pin.inverted for pin in pins) else port
                )
        m.submodules.core = Instance(self._top, *connections)
        return m
