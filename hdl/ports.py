"""The flat ports of a core, under the names that its Verilog has."""

from dataclasses import dataclass
from typing import Any

from amaranth import Shape, Value
from amaranth.lib import wiring

from .rules import RuleError

_STREAM = ("payload", "valid", "ready")


@dataclass(frozen=True)
class Ports:
    """The widths of a core's settings, of its input streams, and of its one output stream `o`.

    Beside these it has `clk` and `rst`, which is synchronous and active high. A stream NAME is the
    ports NAME_payload, NAME_valid and NAME_ready.
    """

    settings: dict[str, int]
    inputs: dict[str, int]
    output: int

    @classmethod
    def of(cls, core: wiring.Component) -> "Ports":
        settings, inputs, outputs = {}, {}, {}
        for name, member in core.signature.members.items():
            if member.is_signature and set(member.signature.members) == set(_STREAM):
                width = len(Value.cast(getattr(core, name).payload))
                (inputs if member.flow == wiring.In else outputs)[name] = width
            elif member.is_port and member.flow == wiring.In:
                settings[name] = Shape.cast(member.shape).width
            else:
                raise RuleError(f"The port {name} is neither an input setting nor a stream.")
        if list(outputs) != ["o"] or "i" not in inputs:
            raise RuleError("A core needs an input stream i, and o as its only output stream.")
        return cls(settings, inputs, outputs["o"])

    def flat(self) -> dict[str, tuple[str, int]]:
        """Every port's direction, "input" or "output", and width."""
        ports = {"clk": ("input", 1), "rst": ("input", 1)}
        ports |= {name: ("input", width) for name, width in self.settings.items()}
        for name, width in {**self.inputs, "o": self.output}.items():
            along, back = ("output", "input") if name == "o" else ("input", "output")
            ports[f"{name}_payload"] = along, width
            ports[f"{name}_valid"] = along, 1
            ports[f"{name}_ready"] = back, 1
        return ports

    def signals(self, core: wiring.Component) -> dict[str, Any]:
        """The core's signal behind each port, but for the clock and the reset."""
        signals = {name: getattr(core, name) for name in self.settings}
        for name in (*self.inputs, "o"):
            signals |= {f"{name}_{part}": getattr(getattr(core, name), part) for part in _STREAM}
        return {name: Value.cast(signal) for name, signal in signals.items()}
