"""Tables X and XI: FPGA resources, and the ASIC's area and power."""

from typing import Any

from fhe_accel import lab
from fhe_accel.accelerators.trident import Trident
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
)

_FIGURES = {"LUT": "lut", "FF": "ff", "DSP": "dsp", "BRAM": "bram"}
_PAPER = Trident.paper()


def _row(row: str, note: str, *units: tuple[int, str, dict[str, Any]]) -> Values:
    """Each unit is a count, a core and its parameters."""
    areas = [(count, lab.synth(core, options, route=False)) for count, core, options in units]
    return {
        (row, column): Value(
            sum(count * getattr(area, figure) for count, area in areas),
            "measured",
            f"By Yosys, not Vivado: one unit, times the paper's count. {note}",
            {core: {"count": count, **options} for count, core, options in units},
            size="one unit of each kind",
        )
        for column, figure in _FIGURES.items()
    }


def lanes() -> Values:
    buffers = "Our lanes share the top level's memories, and have none of their own."
    tiling = "The smallest partial products are in LUTs."
    count, width = _PAPER.lanes, {"width": 32}
    return (
        _row("MA", f"{buffers} Each has one register stage.", (count, "modadd", width))
        | _row("MM", f"{buffers} {tiling} Each lane also shifts an operand.", (count, "mm", width))
        | _row("SM", f"{tiling} Ours takes any modulus at run time.", (count, "sbt", width))
    )


def pom() -> Values:
    block = {"degree": _PAPER.degree // _PAPER.pom_cores, "width": 32, "fusion": 3, "blocks": 1}
    note = (
        "It is one block with its share of the buffers, less the eight reducers that SM counts. "
        "The routing between blocks is left out, and Yosys puts such short buffers in LUTs."
    )
    return _row("PoM", note, (_PAPER.pom_cores, "ntt_fused", block), (-_PAPER.lanes, "sbt", {}))


def oprf() -> Values:
    note = (
        "It is the EC cores, whose multipliers take 41 bits a cycle, and one unrolled hash core. "
        "Neither multiplies integers or has a memory."
    )
    return _row("OPRF", note, (_PAPER.ec_cores, "ec163", {}), (1, "blake2b", {}))


def _places(*rows: str) -> list[tuple[str, str]]:
    return [(row, column) for row in rows for column in _FIGURES]


TABLE_X = Table(
    name="X",
    title="FPGA resources",
    printed=[
        Printed(row, column, value, column)
        for row, values in {
            "MA": (69_000, 35_000, 0, 334),
            "PoM": (233_000, 110_000, 2944, 928),
            "MM": (15_000, 17_000, 1024, 334),
            "SM": (78_000, 60_000, 1792, 0),
            "OPRF": (617_000, 171_000, 704, 192),
        }.items()
        for column, value in zip(_FIGURES, values, strict=True)
    ],
    experiments=[
        Experiment(lanes, _places("MA", "MM", "SM")),
        Experiment(pom, _places("PoM"), full=True),
        Experiment(oprf, _places("OPRF"), full=True),
    ],
)

TABLE_XI = Table(
    name="XI",
    title="The ASIC at 7 nm and 1 GHz",
    printed=[
        Printed(row, column, value, unit, quoted=True)
        for row, values in {
            "MA": (0.025, 0.092),
            "MM": (0.247, 0.87),
            "PoM": (0.451, 0.39),
            "EC": (0.208, 0.196),
            "Hash": (0.036, 0.063),
            "NoC": (0.5, 0.66),
            "Scratchpad": (3.7, 0.32),
            "HBM": (29.6, 31.8),
            "Sum": (34.8, 34.4),
        }.items()
        for (column, unit), value in zip((("Area", "mm^2"), ("TDP", "W")), values, strict=True)
    ],
    experiments=[],
)
