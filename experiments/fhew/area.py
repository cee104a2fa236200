"""Section 4.4: the pipelined NTT against iterative modules of the same throughput."""

from fhe_accel import lab
from fhe_accel.lab.reproduction import Experiment, Printed, Table, Value

_FIGURES = {"LUT": "lut", "FF": "ff", "DSP": "dsp", "BRAM": "bram"}
_DESIGNS, _SAVING = ("Asymmetric", "Symmetric"), "Saving"
_PLACES = [(row, column) for row in _FIGURES for column in (*_DESIGNS, _SAVING)]


def transforms() -> dict[tuple[str, str], Value]:
    """The two configurations differ in nothing but this block."""
    size = {"width": 27, "degree": 1024}
    areas = [lab.synth("fhew_ntt", size, symmetric=flag, route=False) for flag in (0, 1)]
    note = (
        "By Yosys, not Vivado. Both have 22 Barrett multipliers for any 54-bit prime, which take "
        "most of the LUTs. The paper's take only some widths of modulus."
    )
    cells = {}
    for row, figure in _FIGURES.items():
        ours, theirs = (getattr(area, figure) for area in areas)
        values = ours, theirs, 100 * (1 - ours / theirs)
        for column, value in zip((*_DESIGNS, _SAVING), values, strict=True):
            cells[row, column] = Value(value, "measured", note, {"core": "fhew_ntt", **size})
    return cells


SYMMETRY = Table(
    name="symmetry",
    title="Section 4.4: the area of the NTT at equal throughput",
    printed=[
        Printed(
            row,
            column,
            23 if (row, column) == ("LUT", _SAVING) else None,
            "%" if column == _SAVING else row,
        )
        for row, column in _PLACES
    ],
    experiments=[Experiment(transforms, _PLACES, full=True)],
)
