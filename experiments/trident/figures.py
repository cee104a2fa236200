"""Figures 2, 3 and 14: where traffic and time go, and how time follows the unit counts."""

from typing import Any

from fhe_accel.accelerators.trident import Trident
from fhe_accel.lab.reproduction import (
    Printed,
    Values,
    tabulate,
)

from .runs import CPU, HOST, NAMES, ONLINE, STEPS, Platform, Run

_PROTOCOLS = "ori", "apsi", "trident"
_MESSAGES = "OPRF", "queries", "replies"
#: Of the figure's values, the paper's text gives these two.
_STATED = {("queries", "APSI"): 22.55, ("replies", "APSI"): 431.67}
_INCONSISTENT = (
    "The paper's text disagrees with its Table V, which leaves 64.3 GiB for queries and 506.1 for "
    "replies."
)
_2 = [
    Printed(row, NAMES[protocol], _STATED.get((row, NAMES[protocol])), "GiB")
    for protocol in _PROTOCOLS
    for row in _MESSAGES
]


def traffic_by_message() -> Values:
    cells = {}
    for run in map(Run, _PROTOCOLS):
        sizes = 2 * run.traffic.oprf, run.traffic.keys + run.traffic.queries, run.traffic.replies
        for row, size in zip(_MESSAGES, sizes, strict=True):
            notes = [_INCONSISTENT] * ((row, NAMES[run.protocol]) in _STATED)
            cells[row, NAMES[run.protocol]] = run.gibibytes(
                size, *notes, has_replies=row == "replies"
            )
    return cells


FIGURE_2 = tabulate("Fig2", "Traffic by kind of message", _2, traffic_by_message)

_3 = [Printed(row, NAMES[protocol], None, "%") for protocol in _PROTOCOLS for row in STEPS]


def time_by_step() -> Values:
    return {
        (row, NAMES[run.protocol]): run.value(
            100 * run.seconds(HOST, stages) / run.seconds(HOST), CPU
        )
        for run in map(Run, _PROTOCOLS)
        for row, stages in STEPS.items()
    }


FIGURE_3 = tabulate("Fig3", "Each step's share of the online time on a CPU", _3, time_by_step)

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


def core_scaling() -> Values:
    note = "Interpolation runs on the lanes, so our time follows those, and not the PoM cores."

    def machine(**counts: Any) -> Platform:
        return Platform(Trident.paper(**counts))

    return {
        (unit, str(count)): Run("trident").time(machine(**{unit: count}), ONLINE, note)
        for unit, counts in _COUNTS.items()
        for count in counts
    }


FIGURE_14 = tabulate(
    "Fig14", "Trident's online time, with fewer units of one kind", _14, core_scaling
)
