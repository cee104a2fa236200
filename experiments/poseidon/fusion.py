# amaranth: UnusedElaboratable=no
"""NTT fusion: its operation counts (Table II), its strides (III), and the choice of k (Fig. 10)."""

from dataclasses import replace

import fhe_accel as fa
from fhe_accel import hdl, lab
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
    grid,
    tabulate,
    unprinted,
)

from .platform import CLOCK_MHZ, DEGREE, PAPER, modelled, total

_COUNTS = "W (unfused)", "W (fused)", "Mult/Add (unfused)", "Mult/Add (fused)"
_PRINTED_COUNTS = {
    2: (2, 2, 8, 12),
    3: (4, 5, 24, 56),
    4: (8, 13, 64, 240),
    5: (16, 34, 160, 992),
    6: (32, 85, 384, 4160),
}


def _exponents(k: int) -> list[list[int]]:
    """Follow each input through k stages of Algorithm 1, adding up the twiddles' exponents."""
    return [
        [sum((i >> s & 1) * (o % (1 << s)) << k - 1 - s for s in range(k)) for i in range(1 << k)]
        for o in range(1 << k)
    ]


def counts() -> Values:
    cells = {}
    for k in _PRINTED_COUNTS:
        matrix = _exponents(k)
        stages = [[(o % (1 << s)) << k - 1 - s for o in range(1 << k)] for s in range(k)]
        figures = [len({e for row in rows for e in row}) for rows in (stages, matrix)]
        figures += [sum(map(len, stages)), sum(len(row) - 1 for row in matrix)]
        for column, figure in zip(_COUNTS, figures, strict=True):
            cells[f"k={k}", column] = Value(figure, "modelled", parameters={"k": k})
    place = "k=6", "Mult/Add (fused)"
    cells[place] = replace(
        cells[place], note="The other rows are r (r - 1). The paper has 64 x 65 here."
    )
    return cells


TABLE_II = tabulate(
    "II",
    "Twiddles and operations of k stages, apart and fused",
    grid(_COUNTS, {f"k={k}": row for k, row in _PRINTED_COUNTS.items()}, ""),
    counts,
)


def _pattern(name: str, offsets: list[int], total_tams: int) -> list[Printed]:
    step = 12 // len(offsets)
    rows = {f"iteration {1 + step * i}": (4096, x) for i, x in enumerate(offsets)}
    totals = grid((f"{name} phases", f"{name} TAMs"), {"total": (len(offsets), total_tams)}, "")
    return grid((f"{name} TAMs", f"{name} offset"), rows, "") + totals


def strides() -> Values:
    """A TAM gives one word, and a phase is one pass of the core over its buffer."""
    cells: Values = {}
    for name, k in (("Conventional", 1), ("Fused", 3)):
        core = hdl.FusedNtt(degree=4096, fusion=k)
        tams, parameters = (
            core.busy * core.lanes,
            {"core": "ntt_fused", "degree": 4096, "fusion": k},
        )
        figures = {
            ("total", f"{name} TAMs"): tams,
            ("total", f"{name} phases"): tams // core.degree,
        }
        for phase in range(tams // core.degree):
            figures[f"iteration {k * phase + 1}", f"{name} TAMs"] = core.degree
            figures[f"iteration {k * phase + 1}", f"{name} offset"] = core._block.radix**phase
        cells |= {
            place: Value(x, "modelled", parameters=parameters) for place, x in figures.items()
        }
    return cells


TABLE_III = tabulate(
    "III",
    "Data access of a 4096-point NTT",
    _pattern("Conventional", [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], 4096 * 12)
    + _pattern("Fused", [1, 8, 64, 512], 4096 * 4),
    strides,
)

_FUSIONS = {f"k={k}": k for k in (1, 2, 3, 4)}
_TIMES = "NTT", "NTT with its table and limb from HBM"
_AREAS = {"LUT": "lut", "FF": "ff", "DSP": "dsp"}


def fusion_times() -> Values:
    ring, cells = fa.Ring(DEGREE, fa.ntt_primes(DEGREE, [30])), {}
    calls = lab.dry_run(lambda: ring.ntt(ring.random())).calls
    for row, k in _FUSIONS.items():
        cost = total(calls, machine := replace(PAPER, fusion=k))
        for column, cycles in zip(_TIMES, (cost.operators["NTT"], cost.cycles), strict=True):
            cells[row, column] = modelled(cycles / CLOCK_MHZ, machine=machine)
    return cells


def fusion_areas() -> Values:
    note, cells = (
        "One block by Yosys, with its reducers and banks, times the blocks in 512 lanes.",
        {},
    )
    for row, k in _FUSIONS.items():
        parameters = {"degree": DEGREE // PAPER.lanes << k, "fusion": k}
        area = lab.synth("ntt_fused", parameters, route=False)
        for column, figure in _AREAS.items():
            ours = getattr(area, figure) * (PAPER.lanes >> k)
            cells[row, column] = Value(ours, "modelled", note, {"core": "ntt_fused", **parameters})
    return cells


FIGURE_10 = Table(
    name="Fig10",
    title="The NTT's time and area by fusion degree",
    printed=unprinted(_FUSIONS, _TIMES, "us")
    + [x for unit in _AREAS for x in unprinted(_FUSIONS, [unit], unit)],
    experiments=[
        Experiment(fusion_times, [(row, column) for row in _FUSIONS for column in _TIMES]),
        Experiment(
            fusion_areas, [(row, column) for row in _FUSIONS for column in _AREAS], full=True
        ),
    ],
)
