"""Table XII: the area of a modular multiplier, and of a twiddle, accumulate and modulo (TAM)."""

from fhe_accel import lab
from fhe_accel.lab.reproduction import Experiment, Printed, Table, Value

_DESIGNS = "Kim [25]", "Kim [26]", "HEAX", "Poseidon"
_PRINTED = {
    ("ModMult", "LUT"): (1988, None, 1663, 523),
    ("ModMult", "REG"): (1810, None, 4256, 2000),
    ("ModMult", "DSP"): (12, None, 22, 9),
    ("TAM", "LUT"): (None, 5368, 2066, 594),
    ("TAM", "REG"): (None, 4927, 6297, 973),
    ("TAM", "DSP"): (None, 19.95, 10, 9.25),
}
_FIGURES = {"LUT": "lut", "REG": "ff", "DSP": "dsp"}


def _places(operation: str) -> list[tuple[str, str]]:
    return [(f"{operation} {resource}", "Poseidon") for resource in _FIGURES]


def _area(
    operation: str, core: str, share: int, note: str, **parameters: int
) -> dict[tuple[str, str], Value]:
    area = lab.synth(core, parameters, route=False)
    return {
        place: Value(getattr(area, figure) / share, "measured", note, {"core": core, **parameters})
        for place, figure in zip(_places(operation), _FIGURES.values(), strict=True)
    }


def multiplier() -> dict[tuple[str, str], Value]:
    note = (
        "By Yosys, not Vivado. Ours takes any modulus at run time, which costs shifters, and it "
        "moves its smallest partial products from DSPs into LUTs. Its pipeline is our own."
    )
    return _area("ModMult", "modmul", 1, note, width=32)


def butterfly() -> dict[tuple[str, str], Value]:
    note = (
        "By Yosys, not Vivado. Ours is an eighth of the radix-2 ntt core, so it includes routing, "
        "control and the inverse direction, and it does not fuse stages as the paper's does."
    )
    return _area("TAM", "ntt", 8, note, degree=4096, width=32, butterflies=8)


TABLE_XII = Table(
    name="XII",
    title="Area of a modular multiplier and of one TAM",
    printed=[
        Printed(f"{operation} {resource}", design, value, resource, quoted=design != "Poseidon")
        for (operation, resource), values in _PRINTED.items()
        for design, value in zip(_DESIGNS, values, strict=True)
        if value is not None
    ],
    experiments=[Experiment(multiplier, _places("ModMult")), Experiment(butterfly, _places("TAM"))],
)
