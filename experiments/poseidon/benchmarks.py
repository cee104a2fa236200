"""The four benchmarks on the cycle model: Tables V, VII, IX and X, and Figs. 8, 9 and 11."""

from collections import Counter
from dataclasses import replace
from functools import cache

from fhe_accel.accelerators.poseidon import Poseidon
from fhe_accel.lab.reproduction import Value, Values, grid, tabulate, unprinted

from .platform import (
    OPERATORS,
    PAPER,
    WAITING,
    Cost,
    cost_of,
    modelled,
    shape_of,
    total,
)
from .workloads import BENCHMARKS, OPERATIONS, basic_operations, traces

#: The paper states no power. Its Tables V and X together imply 31 to 34 W.
IMPLIED_WATTS = 33.0
_BASELINE = replace(PAPER, hfauto=False)
_LANES = {f"{lanes} lanes": replace(PAPER, lanes=lanes) for lanes in (64, 128, 256, 512)}


@cache
def _costs(name: str) -> dict[Poseidon, Cost]:
    """On every machine at once, so that each program is compiled only once."""
    machines = {PAPER, _BASELINE, *(_LANES.values() if name == "ResNet-20" else ())}
    costs = {machine: Cost() for machine in machines}
    for call, times in Counter(map(shape_of, traces(name)[0].calls)).items():
        for machine, cost in costs.items():
            cost.add(cost_of(call, machine), times)
    return costs


def _seconds(name: str, machine: Poseidon = PAPER) -> float:
    return _costs(name)[machine].seconds / BENCHMARKS[name].iterations


def _time(name: str, machine: Poseidon = PAPER) -> Value:
    note = (
        f"Ours is {BENCHMARKS[name].description}. The paper gives no schedule, key-switching "
        "digits or precision. Ours keeps 25 bits through a bootstrap, which takes two limbs a "
        "level, and pays for twiddle tables and for limbs that outgrow the scratchpad."
    )
    return modelled(1e3 * _seconds(name, machine), note, machine)


def times() -> Values:
    return {("Poseidon", name): _time(name) for name in BENCHMARKS}


TABLE_V = tabulate(
    "V",
    "The benchmarks' times",
    grid(
        list(BENCHMARKS),
        {
            "F1+": (639, 2573, 2693, 58.3),
            "CraterLake": (119.52, 138.0, 249.45, 3.91),
            "BTS-1": (39.9, None, 1910, None),
            "BTS-2": (28.4, None, 2020, None),
            "BTS-3": (43.5, None, 3090, None),
            "ARK": (7.717, None, 294, None),
            "over100x (GPU)": (775, None, None, None),
            "Poseidon": (72.98, 1848.89, 2661.23, 127.45),
        },
        "ms",
        lambda row, _: row != "Poseidon",
    ),
    times,
)


@cache
def _by_operation(name: str) -> dict[str, list[Cost]]:
    _costs(name)
    found: dict[str, list[Cost]] = {operation: [] for operation in OPERATIONS}
    for operation, calls in basic_operations(traces(name)[0]):
        found[operation].append(total(calls))
    return found


def utilisation() -> Values:
    note = (
        "It follows from our schedule, which the paper does not give. Ours also reads twiddle "
        "tables and instructions, and reads again what outgrows the scratchpad. An operation's "
        "row is its lowest over the benchmark, as in the paper."
    )
    cells: Values = {}
    for name in BENCHMARKS:
        figures = {k: min(x.utilisation for x in costs) for k, costs in _by_operation(name).items()}
        if name != "Packed Bootstrapping":
            figures["Bootstrapping"] = total(traces(name)[1].calls).utilisation
        figures["Average"] = _costs(name)[PAPER].utilisation
        cells |= {(row, name): modelled(figure, note) for row, figure in figures.items()}
    doubt = "The paper prints the same figure for Keyswitch, and over 97% for every other HAdd."
    place = "HAdd", "Packed Bootstrapping"
    return cells | {place: replace(cells[place], note=f"Ours is bound by HBM. {doubt}")}


TABLE_VII = tabulate(
    "VII",
    "Use of the HBM's bandwidth",
    grid(
        list(BENCHMARKS),
        {
            "HAdd": (97.79, 97.69, 97.76, 63.29),
            "PMult": (97.65, 97.15, 97.48, 97.48),
            "CMult": (44.72, 55.55, 50.15, 72.35),
            "Keyswitch": (36.8, 47.47, 42.05, 63.29),
            "Rotation": (65, 32.39, 58.67, 48.67),
            "Rescale": (26.16, 29.98, 26.83, 26.83),
            "Bootstrapping": (46.39, 56.43, 52.18, None),
            "Average": (42.78, 51.99, 48.08, 59.07),
        },
        "%",
    ),
    utilisation,
)


def ablation() -> Values:
    note = (
        "Without HFAuto, the count of automorphisms sets the time, and the paper gives none: our "
        "schedules are those of Table V. Our Auto takes N cycles a limb, and the paper's 2 N + 1."
    )
    cells = {}
    for name in BENCHMARKS:
        cells["Poseidon-Auto", name] = replace(_time(name, _BASELINE), note=note)
        cells["Poseidon-HFAuto", name] = _time(name)
        cells["speedup", name] = modelled(_seconds(name, _BASELINE) / _seconds(name), note)
    return cells


TABLE_IX = tabulate(
    "IX",
    "The benchmarks with and without HFAuto",
    grid(
        list(BENCHMARKS),
        {
            "Poseidon-Auto": (729.8, 14150.2, 10543.1, 1127.2),
            "Poseidon-HFAuto": (72.98, 1848.89, 2661.23, 127.45),
            "speedup": (10, 7.6, 3.9, 8.8),
        },
        lambda row, _: "x" if row == "speedup" else "ms",
    ),
    ablation,
)


def _energy_delay(name: str, machine: Poseidon = PAPER) -> Value:
    seconds = _seconds(name, machine)
    note = (
        f"Our modelled time squared, by IMPLIED_WATTS = {IMPLIED_WATTS:g} at any width. The paper "
        "states no power, so that comes from its Tables V and X. Without it, ours is "
        f"{seconds**2:.3g} s^2 a watt. Any gap is Table V's, squared."
    )
    value = modelled(IMPLIED_WATTS * seconds**2, note, machine, watts=IMPLIED_WATTS)
    return replace(value, source="fitted")


def efficiency() -> Values:
    return {(name, "Poseidon"): _energy_delay(name) for name in BENCHMARKS}


TABLE_X = tabulate(
    "X",
    "Energy-delay product",
    grid(
        ("Over 100x (GPU)", "BTS-2", "ARK", "CraterLake", "Poseidon"),
        {
            "LR": (180.19, 0.092, 0.017, 3.028, 0.18),
            "ResNet-20": (None, 545.95, 24.31, 17.08, 236.17),
            "LSTM": (None, None, None, 6.04, 113.36),
            "Packed Bootstrapping": (None, None, None, 0.0038, 0.51),
        },
        "J s",
        lambda _, column: column != "Poseidon",
    ),
    efficiency,
)


def by_operation() -> Values:
    return {
        (name, operation): modelled(100 * sum(x.cycles for x in costs) / _costs(name)[PAPER].cycles)
        for name in BENCHMARKS
        for operation, costs in _by_operation(name).items()
    }


def by_operator() -> Values:
    return {
        (name, operator): modelled(share)
        for name in BENCHMARKS
        for operator, share in _costs(name)[PAPER].shares().items()
    }


def lane_scaling() -> Values:
    cells = {}
    for row, machine in _LANES.items():
        cells[row, "time"] = modelled(1e3 * _seconds("ResNet-20", machine), machine=machine)
        cells[row, "EDP"] = _energy_delay("ResNet-20", machine)
    return cells


FIGURE_8 = tabulate(
    "Fig8",
    "Each basic operation's share of a benchmark's time",
    unprinted(BENCHMARKS, OPERATIONS, "%"),
    by_operation,
)
FIGURE_9 = tabulate(
    "Fig9",
    "Each operator's share of a benchmark's time",
    unprinted(BENCHMARKS, (*OPERATORS, WAITING), "%"),
    by_operator,
)
FIGURE_11 = tabulate(
    "Fig11",
    "ResNet-20 by the number of lanes",
    unprinted(_LANES, ["time"], "ms") + unprinted(_LANES, ["EDP"], "J s"),
    lane_scaling,
)
