"""Tables I, IV, V, VI and XII: time and traffic at 2^34 by 2^27 items."""

from fhe_accel.lab.reproduction import Printed, Value, Values, tabulate

from .runs import (
    ASIC,
    FPGA,
    HOST,
    LINK_BITS_A_SECOND,
    NAMES,
    ONLINE,
    STEPS,
    TRAFFIC,
    Run,
)

_SHORT, _LONG = ("ori", "apsi", "trident"), ("apsi", "mt", "trident")


_SOLUTIONS = {
    "ORI-PSI": (Run("ori"), HOST),
    "APSI": (Run("apsi"), HOST),
    "Trident, FPGA": (Run("trident"), FPGA),
    "Trident, ASIC": (Run("trident"), ASIC),
    "APSI, long items": (Run("apsi", 4), HOST),
    "MT-PSI, long items": (Run("mt", 4), HOST),
    "Trident, long items, FPGA": (Run("trident", 4), FPGA),
    "Trident, long items, ASIC": (Run("trident", 4), ASIC),
}
_I = [
    Printed(row, column, value, unit, quoted=row not in _SOLUTIONS)
    for row, values in {
        "LOWMC-GC-PSI": (136_521, 3072, 388_196),
        "ECC-NR-PSI": (143_796, 775, 207_351),
        "ORI-PSI": (159_744, 614, 210_003),
        "APSI": (144_077, 578, 191_460),
        "Trident, FPGA": (735, 17, 2127),
        "Trident, ASIC": (221, 17, 1613),
        "APSI, long items": (555_458, 2290, 743_054),
        "MT-PSI, long items": (555_458, 578, 602_808),
        "Trident, long items, FPGA": (2800, 42.4, 6273),
        "Trident, long items, ASIC": (842, 42.4, 4315),
    }.items()
    for column, unit, value in zip(
        ("Comp.", "Comm.", "Overall"), ("s", "GiB", "s"), values, strict=True
    )
]


def solutions() -> Values:
    cells = {}
    for row, (run, platform) in _SOLUTIONS.items():
        overall = run.seconds(platform) + 8 * run.traffic.total / LINK_BITS_A_SECOND
        cells[row, "Comp."] = run.time(platform)
        cells[row, "Comm."] = run.gibibytes(run.traffic.total)
        cells[row, "Overall"] = run.value(
            overall, *run.causes(platform), TRAFFIC, platform=platform
        )
    return cells


TABLE_I = tabulate("I", "PSI solutions on a 100 Mbit/s link", _I, solutions)

_COLUMNS = [f"{NAMES[p]}, {on}" for p in _SHORT for on in ("CPU", "FAB", "accelerator")]
_IV = [
    Printed(row, column, value, "s", quoted=column.endswith("FAB"))
    for row, values in {
        "OPRF & Hash": (7192, 7192, 46.8, 6950, 6950, 46.8, 7153, 7153, 46.8),
        "PoM": (None,) * 6 + (82_233, 1014, 403.9),
        "HMult & HAdd": (126_068, 1489, 1433, 111_780, 1546, 1483, 16_992, 279.7, 279.7),
        "Encryption": (1946, 10.2, 8.8, 1219, 6.1, 5.3, 0.0198, 0.0001, 0.00009),
        "Decryption": (24_536, 112.2, 137.4, 24_127, 112.2, 137.4, 370.8, 3.5, 4.3),
        "Sum": (159_744, 8766, 1627, 144_077, 8819, 1673, 106_750, 8451, 735),
    }.items()
    for column, value in zip(_COLUMNS, values, strict=True)
    if value is not None
]


def breakdown() -> Values:
    return {
        (row, f"{NAMES[protocol]}, {name}"): Run(protocol).time(platform, stages)
        for row, stages in {**STEPS, "Sum": ONLINE}.items()
        for protocol in _SHORT
        for name, platform in (("CPU", HOST), ("accelerator", FPGA))
        if row != "PoM" or protocol == "trident"
    }


TABLE_IV = tabulate("IV", "Online time by step", _IV, breakdown)

#: The paper's single slice, and the seven that keep a run's false matches below 2^-40.
_ERROR_RATES = {"Like for like, the paper's false matches": 1, "Like for like, exact": 7}
_V = [
    Printed(row, NAMES[protocol], value, "GiB")
    for row, values in {"R - S": (102.9, 68.3, 4.75), "S - R": (510.6, 510.1, 11.81)}.items()
    for protocol, value in zip(_SHORT, values, strict=True)
] + [
    Printed(row, column, None, unit)
    for row in _ERROR_RATES
    for column, unit in (("APSI", "GiB"), ("Trident", "GiB"), ("Trident's gain", "times"))
]


def communication() -> Values:
    cells = {}
    for run in map(Run, _SHORT):
        cells["R - S", NAMES[run.protocol]] = run.gibibytes(
            run.traffic.to_sender, has_replies=False
        )
        cells["S - R", NAMES[run.protocol]] = run.gibibytes(run.traffic.to_receiver)
    for row, slices in _ERROR_RATES.items():
        apsi, trident = Run("apsi", slices), Run("trident", slices)
        note = (
            "Both directions, with both protocols partitioned. The paper lacks this row, and "
            "claims a gain of 35. Partitioning alone leaks nothing."
        )
        cells[row, "APSI"] = apsi.gibibytes(apsi.traffic.total)
        cells[row, "Trident"] = trident.gibibytes(trident.traffic.total)
        gain = apsi.traffic.total / trident.traffic.total
        cells[row, "Trident's gain"] = Value(gain, "modelled", note, {"slices": slices})
    return cells


TABLE_V = tabulate("V", "Traffic from and to the receiver", _V, communication)

_VI = [
    Printed(row, NAMES[protocol], value, unit)
    for (row, unit), values in {
        ("Comm.", "GiB"): (2289.6, 578.4, 42.4),
        ("Comp. (CPU)", "s"): (555_458, 555_458, 405_541),
        ("Comp. (accelerator)", "s"): (6551.6, 6551.6, 2799.6),
    }.items()
    for protocol, value in zip(_LONG, values, strict=True)
]


def long_items() -> Values:
    cells = {}
    for protocol in _LONG:
        run, column = Run(protocol, 4), NAMES[protocol]
        cells["Comm.", column] = run.gibibytes(run.traffic.total)
        cells["Comp. (CPU)", column] = run.time(HOST)
        cells["Comp. (accelerator)", column] = run.time(FPGA)
    return cells


TABLE_VI = tabulate("VI", "Long items, in four slices", _VI, long_items)

_XII = [
    Printed(row, NAMES[protocol], value, "s")
    for row, values in {"FPGA": (1627, 1673, 735), "ASIC": (439, 452, 221)}.items()
    for protocol, value in zip(_SHORT, values, strict=True)
]


def platforms() -> Values:
    return {
        (row, NAMES[protocol]): Run(protocol).time(platform)
        for row, platform in (("FPGA", FPGA), ("ASIC", ASIC))
        for protocol in _SHORT
    }


TABLE_XII = tabulate("XII", "Online time on the FPGA and on the ASIC", _XII, platforms)
