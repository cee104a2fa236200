"""Table 3: the PSI's two operations, in RLWE mode."""

from collections.abc import Callable
from functools import partial

import fhe_accel as fa
from fhe_accel.kernels import Array
from fhe_accel.kernels.gadget import external_product, substitution
from fhe_accel.kernels.placeholder import placeholder
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
)
from fhe_accel.protocols.psi import lut

from .machine import CLOCK_MHZ, measured_microseconds, modelled_microseconds

RING = lut.PRESETS["paper-lut"]
SUBSTITUTION, PRODUCT = "RLWE substitution", "RLWE x RGSW"
_COLUMNS = {"Accelerator": "us", "Software": "us", "Improvement": "x", "Scaled improvement": "x"}
_PRINTED = {SUBSTITUTION: (105, 17616, 167.8, 27.9), PRODUCT: (105, 14739, 140.4, 23.4)}
#: The ciphertexts that the paper has in flight in this mode.
_IN_FLIGHT = 13


def shapes(*batch: int) -> Array:
    """Polynomials of the PSI's ring that have no values."""
    return placeholder((*batch, 1, RING.degree), RING._gadget.basis.dtype)


def program(row: str, count: int, make: Callable[..., Array] = shapes) -> Callable[[], Array]:
    """The operation on so many ciphertexts under one key."""
    gadget, x = RING._gadget, make(count, 2)
    if row == SUBSTITUTION:
        return partial(substitution, gadget, x, RING.degree + 1, make(len(gadget), 2))
    return partial(external_product, gadget, x, make(2 * len(gadget), 2))


def times() -> Values:
    cells: Values = {}
    uniform = partial(fa.Ring(RING.degree, RING._gadget.basis.moduli).random, seed=1)
    value = partial(Value, parameters={"preset": "paper-lut"}, size=f"{_IN_FLIGHT} ciphertexts")
    for row in _PRINTED:
        hardware = modelled_microseconds(program(row, _IN_FLIGHT)) / _IN_FLIGHT
        software = measured_microseconds(program(row, _IN_FLIGHT, uniform)) / _IN_FLIGHT
        gain = "Our measured software over our modelled accelerator. The software is far faster."
        values = (
            value(
                hardware,
                "modelled",
                "The paper's time is bound by PCIe (Section 5.4.2). Our ports move a beat a cycle.",
                clock_mhz=CLOCK_MHZ,
            ),
            value(
                software,
                "measured",
                "One native thread of this machine. The authors call their own code unoptimised.",
                seed=1,
            ),
            value(software / hardware, "modelled", gain),
            value(software / hardware, "modelled", f"{gain} So the paper's 1/6 is not applied."),
        )
        cells |= {(row, column): cell for column, cell in zip(_COLUMNS, values, strict=True)}
    return cells


TABLE_3 = Table(
    name="3",
    title="The two operations of the PSI",
    printed=[
        Printed(row, column, value, unit)
        for row, values in _PRINTED.items()
        for (column, unit), value in zip(_COLUMNS.items(), values, strict=True)
    ],
    experiments=[Experiment(times, [(row, column) for row in _PRINTED for column in _COLUMNS])],
)
