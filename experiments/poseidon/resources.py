"""Storage (Table VI) and area (VIII, XI and XII). A TAM is a twiddle, accumulate and modulo."""

from dataclasses import replace
from itertools import product

from fhe_accel import lab
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
    grid,
    tabulate,
)
from fhe_accel.lab.reproduction.table import Cause

from ..areas import DEVICES, area_row, area_value, breakdown
from .platform import CLOCK_MHZ, DEGREE, HBM, PAPER, modelled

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
_WHOLE = {"core": "poseidon:paper"}


def _places(operation: str) -> list[tuple[str, str]]:
    return [(f"{operation} {resource}", "Poseidon") for resource in _FIGURES]


def multiplier() -> Values:
    note = "Ours takes any modulus at run time, and has its smallest partial products in LUTs."
    area, core = lab.synth("modmul", route=False).as_dict(), {"core": "modmul", "width": 32}
    values = (area_value(area, name, note, core, "better") for name in _FIGURES.values())
    return dict(zip(_places("ModMult"), values, strict=True))


def butterfly() -> Values:
    chip, note = breakdown("poseidon"), "Ours is an eighth of a radix-8 block, and a reducer."
    block, reducer = chip.unit("ntt.block0"), chip.unit("sbt.lane0")
    area = {name: block[name] / 8 + reducer[name] for name in _FIGURES.values()}
    lut, ff, dsp = (area_value(area, name, note, _WHOLE) for name in _FIGURES.values())
    note = f"{dsp.note} The paper does not say how much of the shared reducer it counts."
    dsp = replace(dsp, note=note, cause="unstated", evidence=[block["dsp"] / 8, area["dsp"]])
    return dict(zip(_places("TAM"), (lut, ff, dsp), strict=True))


TABLE_XII = Table(
    name="XII",
    title="Area of a modular multiplier and of one TAM",
    printed=[
        Printed(f"{operation} {resource}", design, value, resource, quoted=design != "Poseidon")
        for (operation, resource), values in _PRINTED.items()
        for design, value in zip(_DESIGNS, values, strict=True)
        if value is not None
    ],
    experiments=[
        Experiment(multiplier, _places("ModMult")),
        Experiment(butterfly, _places("TAM"), full=True),
    ],
)

_STORAGE = {
    "HBM capacity": "GB",
    "HBM bandwidth": "TB/s",
    "Scratchpad capacity": "MB",
    "Scratchpad bandwidth": "TB/s",
    "Clock": "GHz",
}
_OUR_STORAGE = "HBM bandwidth", "Scratchpad capacity", "Scratchpad bandwidth"


def storage() -> Values:
    row_bytes, rate = PAPER._circuit().component.row_bits // 8, CLOCK_MHZ / 1e6
    ports = (
        "Ours is the peak of five rows a cycle: three operands, a result and a transfer. The paper "
        "does not say which it counts, and a sum needs only three."
    )
    rates = [rows * row_bytes * rate for rows in (3, 5)]
    values = (
        modelled((HBM.bytes_per_cycle or 0) * rate, "The setting of the simulated memory."),
        modelled(
            PAPER.scratchpad_limbs * (DEGREE // PAPER.lanes) * row_bytes / 1e6, "Whole limbs only."
        ),
        replace(modelled(rates[-1], ports), cause="unstated", evidence=rates),
    )
    return {("Poseidon", column): x for column, x in zip(_OUR_STORAGE, values, strict=True)}


TABLE_VI = tabulate(
    "VI",
    "Storage",
    grid(
        list(_STORAGE),
        {
            "F1+": (16, 1, 256, 29, 1),
            "CraterLake": (16, 1, 256, 29, 1),
            "BTS": (16, 1, 512, 38.4, 1.2),
            "ARK": (32, 2, 512, 20, 1),
            "Poseidon": (8, 0.45, 8.6, 3.4, 0.45),
        },
        lambda _, column: _STORAGE[column],
        lambda row, column: row != "Poseidon" or column not in _OUR_STORAGE,
    ),
    storage,
)

_RESOURCES, _LATENCY = ("LUT", "FF", "DSP", "BRAM"), "Latency"
_AUTOMORPHISMS = {"Auto": "auto", "HFAuto": "hfauto"}


_BUFFERED = "Ours includes a buffer for the limb, the sign step, and the mapping of NTT form."


def _automorphism_latency(core: str) -> Value:
    note = (
        "The core's stated cycles, which tests hold to its RTL, from a limb's first row in to its "
        "last row out. Our HFAuto makes two passes of R cycles where 517 is four, and our Auto "
        "reads and writes a word in the same cycle."
    )
    top = replace(PAPER, hfauto=core == "hfauto")._circuit().component
    return replace(modelled(top.automorphism_cycles(DEGREE), note, core=core), cause="better")


def automorphism_areas() -> Values:
    size = {"degree": DEGREE, "lanes": PAPER.lanes}
    baseline = lab.synth("auto", size, device=DEVICES["poseidon"]).as_dict()
    note = f"{_BUFFERED} The paper's Auto is only its index logic."
    cells = area_row("Auto", baseline, _RESOURCES, note, size, LUT="ours", FF="ours")
    return cells | _automorphisms("HFAuto", 1)


def _automorphisms(row: str, copies: int) -> Values:
    columns, switches = (breakdown("poseidon").unit(unit) for unit in ("auto", "router"))
    figures = {name: copies * (x + switches[name]) for name, x in columns.items()}
    note = f"{_BUFFERED} Its nine pipelined layers of switches also serve the NTT, and count here."
    note += f" Our machine has one, which is counted {copies} times here." * (copies > 1)
    return area_row(row, figures, _RESOURCES, note, _WHOLE, LUT="ours", FF="ours")


def automorphism_latencies() -> Values:
    return {(row, _LATENCY): _automorphism_latency(core) for row, core in _AUTOMORPHISMS.items()}


def _role_circuit(_: str, column: str) -> str:
    return "cycles" if column == _LATENCY else column


TABLE_VIII = Table(
    name="VIII",
    title="Area and latency of the two automorphisms",
    printed=grid(
        ("FF", "DSP", "LUT", "BRAM", _LATENCY),
        {"Auto": (88, 0, 0, 0, 131073), "HFAuto": (572, 0, 25751, 512, 517)},
        _role_circuit,
    ),
    experiments=[
        Experiment(automorphism_latencies, [(row, _LATENCY) for row in _AUTOMORPHISMS]),
        Experiment(automorphism_areas, list(product(_AUTOMORPHISMS, _RESOURCES)), full=True),
    ],
)

_OPERATORS = {
    "MA": (50e3, 68e3, 0, 0, 3),
    "MM": (170e3, 160e3, 1536, 0, 5),
    "NTT": (358e3, 344e3, 4032, 1024, 21),
    "Automorphism (x2)": (52e3, 2e3, 0, 1024, 517),
    "SBT": (98e3, 403e3, 3072, 0, 11),
}


_TILING = "The smallest partial products are in LUTs."
_UNITS = {
    "MA": "Ours has one register stage for 3.",
    "MM": f"Ours has 2 register stages for 5. {_TILING}",
    "NTT": "A block has 22 products. The networks between the blocks and the banks take a third "
    "of the LUTs, and two twiddle tables over half of the block RAM.",
    "SBT": f"Ours has 9 register stages for 11, and a shifter for moduli of any width. {_TILING}",
}
#: Where we have fewer stages.
_CAUSES: dict[str, dict[str, Cause]] = {
    "MM": {"LUT": "better", "FF": "better"},
    "SBT": {"FF": "better"},
}


def areas() -> Values:
    chip, cells = breakdown("poseidon"), _automorphisms("Automorphism (x2)", 2)
    for row, note in _UNITS.items():
        cells |= area_row(
            row, chip.unit(row.lower()), _RESOURCES, note, _WHOLE, **_CAUSES.get(row, {})
        )
    return cells


def latencies() -> Values:
    top = PAPER._circuit().component
    note = "The stated depth of our own pipeline. The NTT's is one block's, reduction included."
    units = {"MA": top.ma, "MM": top.mm, "NTT": top.ntt._block, "SBT": top.sbt}
    cells = {
        (row, _LATENCY): replace(modelled(unit.latency, note), cause="better")
        for row, unit in units.items()
    }
    return cells | {("Automorphism (x2)", _LATENCY): _automorphism_latency("hfauto")}


TABLE_XI = Table(
    name="XI",
    title="Area and latency of the operators at 512 lanes",
    printed=grid((*_RESOURCES, _LATENCY), _OPERATORS, _role_circuit),
    experiments=[
        Experiment(latencies, [(row, _LATENCY) for row in _OPERATORS]),
        Experiment(areas, list(product(_OPERATORS, _RESOURCES)), full=True),
    ],
)
