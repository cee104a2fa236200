"""Figures 2, 3 and 14: where traffic and time go, and how time follows the unit counts."""

from typing import Any

from fhe_accel.accelerators.trident import Trident
from fhe_accel.lab.reproduction import Experiment, Printed, Table

from .runs import CPU, HOST, NAMES, STEPS, Platform, Run
from .totals import Cells, places

_PROTOCOLS = "ori", "apsi", "trident"
_MESSAGES = "OPRF", "queries", "replies"
#: Of the figure's values, the paper's text gives these two.
_STATED = {("queries", "APSI"): 22.55, ("replies", "APSI"): 431.67}
_2 = [
    Printed(row, NAMES[protocol], _STATED.get((row, NAMES[protocol])), "GiB")
    for protocol in _PROTOCOLS
    for row in _MESSAGES
]


def traffic_by_message() -> Cells:
    cells = {}
    for run in map(Run, _PROTOCOLS):
        sizes = 2 * run.traffic.oprf, run.traffic.keys + run.traffic.queries, run.traffic.replies
        for row, size in zip(_MESSAGES, sizes, strict=True):
            cells[row, NAMES[run.protocol]] = run.gibibytes(size)
    return cells


FIGURE_2 = Table(
    name="Fig2",
    title="Traffic by kind of message",
    printed=_2,
    experiments=[Experiment(traffic_by_message, places(_2))],
)

_3 = [Printed(row, NAMES[protocol], None, "%") for protocol in _PROTOCOLS for row in STEPS]


def time_by_step() -> Cells:
    return {
        (row, NAMES[run.protocol]): run.value(
            100 * run.seconds(HOST, stages) / run.seconds(HOST), CPU
        )
        for run in map(Run, _PROTOCOLS)
        for row, stages in STEPS.items()
    }


FIGURE_3 = Table(
    name="Fig3",
    title="Each step's share of the online time on a CPU",
    printed=_3,
    experiments=[Experiment(time_by_step, places(_3))],
)

_COUNTS = {"pom_cores": (4, 8, 16, 32), "lanes": (32, 64, 128, 256), "ec_cores": (8, 16, 32)}
_14 = [
    Printed(unit, str(count), value, "s")
    for (unit, counts), values in zip(
        _COUNTS.items(),
        [(2668, 1563, 1011, 735), (882, 798, 756, 735), (875, 781, 735)],
        strict=True,
    )
    for count, value in zip(counts, values, strict=True)
]


def core_scaling() -> Cells:
    def machine(**counts: Any) -> Platform:
        return Platform(Trident.paper(**counts))

    return {
        (unit, str(count)): Run("trident").time(machine(**{unit: count}))
        for unit, counts in _COUNTS.items()
        for count in counts
    }


FIGURE_14 = Table(
    name="Fig14",
    title="Trident's online time, with fewer units of one kind",
    printed=_14,
    experiments=[Experiment(core_scaling, places(_14))],
)
