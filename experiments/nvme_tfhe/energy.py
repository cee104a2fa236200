"""Tables 14 to 17: power is the paper's, and energy is that power for our bootstrap's time."""

from fhe_accel.lab.reproduction import Printed, Table, Value, Values, grid, tabulate

from .machine import bootstrap_seconds, modelled

_PLATFORM, _BOARD, _BOOTSTRAP = "CPU and FPGA", "FPGA alone", "Bootstrap"
_WATTS = {
    "Ryzen 9": (18.61, 63.08),
    "Apple M1": (0.082, 4.64),
    "CPU and A100": (52.32, 131.80),
    "A100 alone": (33.61, 72.42),
    _PLATFORM: (60.84, 77.79),
    _BOARD: (42.23, 59.18),
}
_JOULES = dict(zip(_WATTS, (250.42, 142.91, 96.21, 52.87, 19.44, 14.80), strict=True))
_DOLLARS_A_KWH = 0.086
_NOTE = "Our modelled time at the power that the paper measured on its own board."
_RECOMPUTED = "Apple M1, from Table 15"

TABLE_14 = Table(
    name="14",
    title="Power",
    printed=grid(("Idle", _BOOTSTRAP), _WATTS, "W", lambda *_: True),
    experiments=[],
)


def _joules(row: str) -> float:
    return _WATTS[row][1] * bootstrap_seconds()


def energies() -> Values:
    return {(row, _BOOTSTRAP): modelled(_joules(row), _NOTE) for row in (_PLATFORM, _BOARD)}


TABLE_15 = tabulate(
    "15",
    "Energy of a bootstrap",
    grid(
        [_BOOTSTRAP],
        {row: [joules] for row, joules in _JOULES.items()},
        "J",
        lambda row, _: row not in (_PLATFORM, _BOARD),
    ),
    energies,
)


def throughputs() -> Values:
    joules_a_dollar = 3.6e6 / _DOLLARS_A_KWH
    note = "The paper's formula on its own energy. Its printed figure has lost the last digit."
    return {
        (_PLATFORM, "Bootstraps"): modelled(joules_a_dollar / _joules(_PLATFORM), _NOTE),
        (_RECOMPUTED, "Bootstraps"): Value(joules_a_dollar / _JOULES["Apple M1"], "modelled", note),
    }


TABLE_16 = tabulate(
    "16",
    "Bootstraps for a dollar of electricity",
    [
        *grid(
            ["Bootstraps"],
            {
                "Ryzen 9": [167161],
                "Apple M1": [29291],
                "CPU and A100": [435095],
                _PLATFORM: [2153316],
            },
            "per USD",
            lambda row, _: row != _PLATFORM,
        ),
        Printed(_RECOMPUTED, "Bootstraps", None, "per USD"),
    ],
    throughputs,
)

TABLE_17 = Table(
    name="17",
    title="Power on the chip, as Vivado estimated it at 150 MHz",
    printed=grid(
        ("Power", "Share"),
        {
            "Hard IP": (0.59, 1),
            "Dynamic": (45.63, 88),
            "Static": (5.89, 11),
            "Total": (52.11, 100),
            "Dynamic: clocks": (3.71, 8),
            "Dynamic: signals": (5.75, 13),
            "Dynamic: logic": (4.47, 10),
            "Dynamic: BRAM": (2.07, 5),
            "Dynamic: URAM": (0.24, 1),
            "Dynamic: DSP": (0.73, 2),
            "Dynamic: I/O": (0.03, "< 1"),
            "Dynamic: HBM": (25.27, 52),
            "Dynamic: other": (3.36, 9),
            "Dynamic: total": (45.63, 100),
        },
        lambda _, column: "W" if column == "Power" else "%",
        lambda *_: True,
    ),
    experiments=[],
)
