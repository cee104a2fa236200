"""Resources, fit, clock, area and energy, from open tools (docs/physical.md)."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from ... import files
from ...backends.devices import Device, DeviceLike, device_of
from ...backends.rtl import tools
from ...backends.rtl.catalogue import CoreLike
from ...backends.rtl.circuit import Circuit, label_of
from ...errors import InputError, ToolError
from ...hdl.pipeline import NO_COLLISIONS
from ..catalogue import Parameters, circuit_of
from . import asic, fpga, routing
from .counting import FAMILIES, Family
from .hierarchy import ULTRA, weight
from .routing import find_nextpnr

__all__ = [
    "NOTE",
    "RESOURCES",
    "Area",
    "Breakdown",
    "find_nextpnr",
    "netlist_of",
    "synth",
    "synth_circuit",
]

NOTE = "These are Yosys figures for UltraScale+, not Vivado's."
RESOURCES = "lut", "ff", "dsp", "bram", "uram", "carry"
_IN_PIECES = (
    " Each distinct piece was synthesised once and counted for each copy, so the depth is that of "
    "the deepest piece."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Area:
    """Measured by synthesis. `note` says how, and what is left out.

    `lut` includes shift registers and distributed RAM. On UltraScale+, `bram` counts 36 Kbit blocks
    and `carry` counts CARRY8 cells. `depth` is the most LUTs and DSPs between two registers.
    """

    core: str
    parameters: dict[str, Any]
    lut: int
    ff: int
    dsp: int
    bram: float
    uram: int
    carry: int
    depth: int
    tools: str
    #: Routed on a Lattice ECP5-85F, if nextpnr ran and the core fits.
    ecp5_mhz: float | None = None
    note: str = NOTE
    #: With a device: its name, whether it has enough of everything, and each resource's share.
    device: str | None = None
    fits: bool | None = None
    use: dict[str, float] | None = None
    #: With a Liberty file, all before layout: the cells' area, the longest path, the simulated
    #: energy of one operation, and the memory that those three leave out.
    area_um2: float | None = None
    path_ns: float | None = None
    energy_pj: float | None = None
    sram_bits: int | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON."""
        return asdict(self)

    def __repr__(self) -> str:
        label = label_of(self.core, self.parameters)
        figures = f"{self.lut:,} LUT, {self.ff:,} FF, {self.dsp} DSP, {self.bram:g} BRAM"
        figures += f", {self.uram} URAM" * bool(self.uram) + f", logic depth {self.depth}"
        if self.ecp5_mhz:
            figures += f"; {self.ecp5_mhz:.1f} MHz routed on ECP5"
        if self.area_um2 is not None:
            figures += f"; {self.area_um2:,.0f} um2, {self.path_ns:.2f} ns"
        if self.energy_pj is not None:
            figures += f", {self.energy_pj:.4g} pJ"
        return f"{label}: {figures}\n{self.note} Measured with {self.tools}."


def netlist_of(circuit: Circuit) -> tuple[str, str, str]:
    """Its RTLIL, its top module, and a note if it had to be altered. An adapter is left out."""
    if (outside := circuit.design.outside) is None:
        return circuit.design.rtlil, circuit.design.name, ""
    rtlil, altered = outside.for_synthesis()
    return rtlil, outside.top, altered


def _without_uram(rtlil: str) -> str:
    return rtlil.replace(ULTRA, "\n")


def _for_ecp5(rtlil: str) -> str:
    """Its block RAM defines no order between two ports, so a memory that needs none says so."""
    ordered = r"(TRANSPARENCY_MASK) 2'\d\d(\s+parameter .COLLISION_X_MASK) 2'00"
    return "\nmodule ".join(
        re.sub(ordered, r"\1 2'00\2 2'11", text) if f"\\{NO_COLLISIONS} " in text else text
        for text in _without_uram(rtlil).split("\nmodule ")
    )


def _targeted(rtlil: str, device: Device | None) -> tuple[str, Family]:
    family = FAMILIES[device.family if device else "ultrascale+"]
    if device and device.uram:
        return rtlil, family._replace(command=f"{family.command} -uram")
    return (_for_ecp5 if family.title == "ECP5" else _without_uram)(rtlil), family


class Breakdown:
    """A large design's resources by unit, from the same cached pieces as `synth` gives its sum."""

    def __init__(self, core: CoreLike, device: DeviceLike) -> None:
        rtlil, self._top, _ = netlist_of(circuit_of(core, None, {}))
        rtlil, family = _targeted(rtlil, device_of(device))
        self._pieces = fpga.pieces_of(rtlil, self._top, family)

    def whole(self) -> fpga.Figures:
        return fpga.within(self._pieces)

    def unit(self, path: str) -> fpga.Figures:
        """The pieces at or below a submodule, such as "fhe.pom". A little glue is its parent's."""
        figures = fpga.within(self._pieces, f"{self._top}.core.{path}.")
        if not any(figures.values()):
            raise InputError(f"No piece of {self._top} lies within {path}.")
        return figures


def _on_fpga(rtlil: str, top: str, device: Device | None, flat: bool) -> dict[str, Any]:
    rtlil, family = _targeted(rtlil, device)
    counts = fpga.resources(rtlil, top, family, flat)
    figures: dict[str, Any] = {name: x if name == "bram" else int(x) for name, x in counts.items()}
    note = f"These are Yosys figures for {family.title}, not {family.vendor_tool}'s."
    note += "" if flat else _IN_PIECES
    if device:
        used = {name: figures[name] for name in RESOURCES}
        figures |= {"device": device.name, "fits": not device._excess(used)}
        figures["use"], note = device.use(used), f"{device._verdict(used)} {note}"
    return figures | {"note": note}


def synth_circuit(
    circuit: Circuit,
    route: bool | None = False,
    *,
    device: Device | None = None,
    library: asic.Library | None = None,
    operands: str = "random",
    flat: bool | None = None,
) -> Area:
    nextpnr = None if route is False else find_nextpnr()
    if route and nextpnr is None:
        raise routing.missing("nextpnr-ecp5")
    rtlil, top, altered = netlist_of(circuit)
    is_small, used = weight(rtlil) <= fpga.LARGEST_FLAT, f"Yosys {tools.yosys().version}"
    cells = asic.figures(circuit, rtlil, top, library, operands) if library else {}
    figures = _on_fpga(rtlil, top, device, is_small if flat is None else flat)
    note = figures.pop("note") + altered
    if nextpnr and not (route or is_small):
        note += " It is too large to be routed unless that is asked for."
    elif nextpnr:
        try:
            figures["ecp5_mhz"] = routing.route(_for_ecp5(rtlil), top, nextpnr)[0]
        except ToolError as error:
            note += f" There is no ECP5 clock rate: {routing.cause_of(error)}."
    if library:
        note += f" {cells.pop('note')}"
        used += f" and OpenSTA {tools.OPENSTA.find().version}"
    parameters = dict(circuit.parameters)
    return Area(core=circuit.name, parameters=parameters, tools=used, note=note, **figures, **cells)


def _write_bitstream(circuit: Circuit, board: routing.Board, path: files.PathLike) -> float:
    """Gives the clock rate with those pins."""
    if (nextpnr := find_nextpnr()) is None:
        raise routing.missing("nextpnr-ecp5")
    rtlil, top, _ = netlist_of(circuit)
    try:
        mhz, content = routing.route(_for_ecp5(rtlil), top, nextpnr, board)
    except ToolError as error:
        raise InputError(f"There is no bitstream: {routing.cause_of(error)}.") from None
    files.write_bytes(path, content)
    return mhz


def synth(
    core: CoreLike,
    parameters: Parameters = None,
    /,
    *,
    route: bool | None = None,
    device: DeviceLike | None = None,
    liberty: files.PathLike | None = None,
    operands: str = "random",
    flat: bool | None = None,
    pins: files.PathLike | None = None,
    package: str = "CABGA381",
    bitstream: files.PathLike | None = None,
    **more: Any,
) -> Area:
    """Synthesise a core or a whole machine with Yosys. Results are cached.

    Args:
        core: As for `verify`, or a machine as for `compare`.
        parameters: The core's parameters, which may also be given as `more` keywords.
        route: Whether to route it for an ECP5-85F. By default a small core is, if nextpnr is
            installed and neither another device nor a library is given.
        device: A `Device`, a name in `DEVICES` or a TOML file. It adds `fits` and `use`. Without
            one the counts are for UltraScale+, with no UltraRAM.
        liberty: A library of standard cells, which may be gzipped. It adds `area_um2`, `path_ns`
            and `energy_pj`, and needs OpenSTA and Icarus.
        operands: For that energy: "random", or "constant".
        flat: Whether to flatten the design for an FPGA. By default a large one is not: each of its
            distinct pieces is synthesised once.
        pins: A Lattice LPF file that places every port on an ECP5-85F.
        package: That chip's package.
        bitstream: The file to write, with those pins.

    Returns:
        Its counts of `lut`, `ff`, `dsp`, `bram` and `uram`, its logic `depth`, and what the options
        add.

    Raises:
        InputError: If the device is unknown, the file is not Liberty, or the pins do not suit.
        ToolError: If a tool is missing. The message names its package.

    >>> synth("modadd", width=8, device="u280").fits  # doctest: +SKIP
    True
    """
    chosen = None if device is None else device_of(device)
    library = None if liberty is None else asic.Library.read(liberty)
    if operands != "random" and library is None:
        raise InputError("The operands matter only to energy, which needs a Liberty file.")
    if (pins is None) != (bitstream is None):
        raise InputError("A bitstream needs both a pin file and a file to write.")
    circuit, routed = circuit_of(core, parameters, more), dict[str, Any]()
    if pins is not None and bitstream is not None:
        files.check_writable(bitstream)
        board = routing.Board.read(pins, package)
        routed, route = {"ecp5_mhz": _write_bitstream(circuit, board, bitstream)}, False
    if route is None and (library or (chosen and chosen.name != "ecp5-85f")):
        route = False
    options: dict[str, Any] = {"library": library, "operands": operands, "flat": flat}
    return replace(synth_circuit(circuit, route, device=chosen, **options), **routed)
