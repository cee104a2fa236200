"""A core's elaborated design, and its Verilog."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from amaranth.back import rtlil

from ...hdl.bench import Bench
from ...hdl.ports import Flat, Ports
from . import tools
from .cache import cached

BENCH = "fhe_accel_bench"
HARNESS = Path(__file__).with_name("harness")

# Memories start undefined, as RAM does: no core may rely on their initial content, and large
# initialisers slow every tool. A full `proc` leaves no combinational `always` block, which some
# simulators do not evaluate at time 0.
LOWERING = ("delete t:$meminit_v2", "proc -norom", "flatten", "opt_clean", "memory_collect")


def to_rtlil(name: str, component: Any) -> str:
    text: str = rtlil.convert(component, name=name, emit_src=False)
    return text


def to_verilog(name: str, text: str) -> str:
    """One flat Verilog-2005 module from the RTLIL of module `name`."""
    commands = ["read_rtlil design.il", *LOWERING, f"hierarchy -top {name}"]
    commands.append("write_verilog -noattr design.v")

    def build(folder: Path) -> None:
        (folder / "design.il").write_text(text)
        tools.run_yosys(commands, folder)

    inputs = [text, *commands, tools.yosys().version]
    return (cached("verilog", inputs, build, f"Emitting {name}") / "design.v").read_text()


@dataclass(frozen=True)
class Design:
    """What a simulator builds: a top module with these ports, as RTLIL."""

    name: str
    ports: Ports
    rtlil: str

    @classmethod
    def of(cls, name: str, core: Any) -> "Design":
        return cls(name, Ports.of(core), to_rtlil(name, Flat(core)))

    @cached_property
    def bench(self) -> Bench:
        return Bench(self.name, self.ports)

    @cached_property
    def bench_rtlil(self) -> str:
        return to_rtlil(BENCH, self.bench)

    def verilog(self) -> str:
        return to_verilog(self.name, self.rtlil)
