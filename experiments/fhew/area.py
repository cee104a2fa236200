"""Section 4.4: the pipelined NTT against iterative modules of the same throughput."""

from fhe_accel import lab
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
)

_FIGURES = {"LUT": "lut", "FF": "ff", "DSP": "dsp", "BRAM": "bram"}
_COLUMNS = "Asymmetric", "Symmetric", "Saving"
_NOTE = (
    "By Yosys, not Vivado. Both have the same Barrett multipliers, for any prime at run time, and "
    "those take most of the LUTs. The paper's take only some widths of modulus."
)


def _places(width: int) -> list[tuple[str, str]]:
    return [(f"{resource}, {width} bits", column) for resource in _FIGURES for column in _COLUMNS]


def _compared(width: int, degree: int) -> Values:
    """The two configurations differ in nothing but this block."""
    size = {"width": width, "degree": degree}
    areas = [lab.synth("fhew_ntt", size, symmetric=flag, route=False) for flag in (0, 1)]
    values = []
    for figure in _FIGURES.values():
        pipelined, iterative = (getattr(area, figure) for area in areas)
        values += [pipelined, iterative, 100 * (1 - pipelined / iterative)]
    return {
        place: Value(value, "measured", _NOTE, {"core": "fhew_ntt", **size})
        for place, value in zip(_places(width), values, strict=True)
    }


def papers() -> Values:
    return _compared(54, 2048)


def narrow() -> Values:
    """Just large enough for STD128_AP."""
    return _compared(27, 1024)


SYMMETRY = Table(
    name="symmetry",
    title="Section 4.4: the area of the NTT at equal throughput",
    printed=[
        Printed(
            row,
            column,
            23 if (row, column) == ("LUT, 54 bits", "Saving") else None,
            "%" if column == "Saving" else row.partition(",")[0],
        )
        for row, column in _places(54) + _places(27)
    ],
    experiments=[
        Experiment(papers, _places(54), full=True),
        Experiment(narrow, _places(27), full=True),
    ],
)
