"""Tables X and XI: FPGA resources, and the ASIC's area and power."""

from dataclasses import replace
from itertools import product

from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Values,
)

from ..areas import area_row, breakdown

_FIGURES = "LUT", "FF", "DSP", "BRAM"
_TILING = "The smallest partial products are in LUTs."
_UNITS = {
    "MA": (["fhe.ma"], "Each lane has one register stage."),
    "PoM": (["fhe.pom"], "Its buffers are LUT RAM, and it has networks to them and from them."),
    "MM": (["fhe.mm"], _TILING),
    "SM": (["fhe.sm"], f"{_TILING} Ours takes any modulus at run time."),
    "OPRF": (["curve", "hash"], "It is the EC cores and the hash core, which need no DSP."),
}
_SHARED = (
    "The paper has no row for its scratchpad and its port's buffers, and does not say which rows "
    "hold them. The evidence is without ours and with them, at eight blocks for an UltraRAM."
)
_BLOCKS_AN_ULTRARAM = 8


def units() -> Values:
    chip, cells = breakdown("trident"), Values()
    shared = chip.whole()["bram"] + _BLOCKS_AN_ULTRARAM * chip.whole()["uram"]
    for row, (paths, note) in _UNITS.items():
        figures = {x: sum(chip.unit(path)[x] for path in paths) for x in map(str.lower, _FIGURES)}
        cells |= area_row(row, figures, _FIGURES, note, {"core": "trident:paper"})
    for row in ("MA", "MM"):
        own = cells[row, "BRAM"]
        cells[row, "BRAM"] = replace(
            own, note=_SHARED, cause="unstated", evidence=[own.ours, shared]
        )
    return cells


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
    experiments=[Experiment(units, list(product(_UNITS, _FIGURES)), full=True)],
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
