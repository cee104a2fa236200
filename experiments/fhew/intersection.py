"""Tables 4 and 5, and Figure 10: the sender's time and the traffic of the lookup PSI."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fhe_accel import kernels
from fhe_accel.kernels.gadget import external_product
from fhe_accel.lab.reproduction import (
    Experiment,
    Printed,
    Table,
    Value,
    Values,
)
from fhe_accel.protocols.psi import lut
from fhe_accel.protocols.psi.lut.messages import Query, Reply
from fhe_accel.protocols.psi.lut.sender import BINS_A_REPLY

from .machine import CLOCK_MHZ, modelled_microseconds
from .operations import PRODUCT, RING, SUBSTITUTION, program, shapes

#: By (b, k): seconds, megabytes to the sender and to the receiver, and the attainable seconds.
_PRINTED = {
    (32, 14): (1642, 27.0, 256, 273),
    (32, 12): (814, 7.5, 64, 135),
    (32, 10): (585, 2.1, 16, 97),
    (30, 14): (1148, 24.0, 256, 191),
    (30, 12): (410, 6.8, 64, 68),
    (30, 10): (203, 1.9, 16, 33),
    (28, 14): (935, 21.0, 256, 155),
    (28, 12): (287, 6.0, 64, 47),
    (28, 10): (102, 1.7, 16, 17),
}
_ROWS = {f"b={b}, k={k}": (b, k) for b, k in _PRINTED}
_TRAFFIC = "To sender", "To receiver", "To sender, compact", "To receiver, compact"
_PARTS = SUBSTITUTION, PRODUCT, "RGSW transfer", "Post-processing"
_MIB, _WORD_BYTES, _LONG_BATCH = 1 << 20, 8, 512
_FASTER = (
    "With the pipeline kept full, and post-processing on the general cores. The paper's time is "
    "bound by PCIe, and about half of it is software."
)


class Seconds(NamedTuple):
    substitution: float
    product: float
    transfer: float
    post_processing: float


def _parameters(row: str) -> lut.Parameters:
    item_bits, bin_bits = _ROWS[row]
    return lut.Parameters(
        encryption=RING,
        item_bits=item_bits,
        bin_bits=bin_bits,
        single_hash=True,
        allow_insecure=True,
    )


@cache
def _unit_seconds() -> dict[str, float]:
    """Of one operation in a long batch."""
    basis, x = RING._gadget.basis, shapes(_LONG_BATCH, 2)
    own_keys = shapes(_LONG_BATCH, 2 * len(RING._gadget), 2)
    programs: dict[str, Callable[[], object]] = {
        "substitution": program(SUBSTITUTION, _LONG_BATCH),
        "product": program(PRODUCT, _LONG_BATCH),
        "product and transfer": partial(external_product, RING._gadget, x, own_keys),
        "sum": partial(kernels.add, basis, x, x),
        "shift": partial(kernels.multiply, basis, x, x),
        "ntt": partial(kernels.ntt, basis, shapes(_LONG_BATCH)),
    }
    return {name: modelled_microseconds(run) / _LONG_BATCH / 1e6 for name, run in programs.items()}


def sender_seconds(parameters: lut.Parameters) -> Seconds:
    """The sender's counted operations, each at its modelled time."""
    unit, work = _unit_seconds(), parameters.work
    selectors = parameters.bins * parameters.index_bits
    polynomials = parameters.bins * max(1, (1 << parameters.index_bits) // RING.degree)
    return Seconds(
        substitution=work.substitutions * unit["substitution"],
        product=(work.conversions + work.cmuxes) * unit["product"],
        transfer=selectors * (unit["product and transfer"] - unit["product"]),
        post_processing=work.substitutions * (2 * unit["sum"] + unit["shift"])
        + polynomials * (2 * unit["sum"] + unit["ntt"]),
    )


def _modelled(row: str, ours: float, note: str) -> Value:
    return Value(ours, "modelled", note, _parameters(row)._fields(), CLOCK_MHZ)


def times() -> Values:
    return {
        (row, "Sender's time"): _modelled(row, sum(sender_seconds(_parameters(row))), _FASTER)
        for row in _ROWS
    }


def bounds() -> Values:
    note = (
        "Ours counts the compute chain's operations. The paper divides its measured time by 6, "
        "software and transfers included, which gives more than its chain needs in some rows and "
        "less in others."
    )
    return {
        (row, "Attainable bound"): _modelled(row, sum(sender_seconds(_parameters(row))[:2]), note)
        for row in _ROWS
    }


def traffic() -> Values:
    """From a real query. A reply's size does not depend on its values, so those are zeros."""
    cells = {}
    for row in _ROWS:
        parameters = _parameters(row)
        message = lut.Receiver([1], parameters, seed=1).query()
        query = Query.from_bytes(parameters, message)
        answers = np.zeros((BINS_A_REPLY, 1, RING.degree + 1), np.uint32)
        firsts = range(0, parameters.bins, BINS_A_REPLY)
        replies = [Reply(query.owner, first, answers).to_bytes(parameters) for first in firsts]
        words = sum(Reply.from_bytes(parameters, reply).answers.size for reply in replies)
        papers = "The words in our messages, at the paper's 8 bytes each."
        sizes = (
            (query.packed.parts.size * _WORD_BYTES, papers),
            (words * _WORD_BYTES, papers),
            (len(message), "As sent: masks grow from seeds, and words take 54 bits."),
            (sum(map(len, replies)), "As sent: after the modulus switch."),
        )
        for column, (size, note) in zip(_TRAFFIC, sizes, strict=True):
            cells[row, column] = Value(size / _MIB, "measured", note, parameters._fields(), seed=1)
    return cells


def shares() -> Values:
    row, note = next(iter(_ROWS)), "The paper post-processes in software that it calls unoptimised."
    seconds = sender_seconds(_parameters(row))
    return {
        (part, "Share"): _modelled(row, 100 * time / sum(seconds), note * (part == _PARTS[-1]))
        for part, time in zip(_PARTS, seconds, strict=True)
    }


def _printed(columns: dict[str, tuple[int | None, str]]) -> list[Printed]:
    """Each column by its place in `_PRINTED`, and its unit."""
    return [
        Printed(row, column, None if place is None else _PRINTED[shape][place], unit)
        for row, shape in _ROWS.items()
        for column, (place, unit) in columns.items()
    ]


def _places(*columns: str) -> list[tuple[str, str]]:
    return [(row, column) for row in _ROWS for column in columns]


TABLE_4 = Table(
    name="4",
    title="The sender's time and the traffic of the PSI",
    printed=_printed(
        {"Sender's time": (0, "s")}
        | {
            column: (place, "MiB")
            for column, place in zip(_TRAFFIC, (1, 2, None, None), strict=True)
        }
    ),
    experiments=[
        Experiment(times, _places("Sender's time")),
        Experiment(traffic, _places(*_TRAFFIC)),
    ],
)
TABLE_5 = Table(
    name="5",
    title="The attainable bound on the sender's time",
    printed=_printed({"Sender's time": (0, "s"), "Attainable bound": (3, "s")}),
    experiments=[
        Experiment(times, _places("Sender's time")),
        Experiment(bounds, _places("Attainable bound")),
    ],
)
FIGURE_10 = Table(
    name="Fig10",
    title="Where the sender's time goes, at b=32 and k=14",
    printed=[Printed(part, "Share", 50 if part == _PARTS[-1] else None, "%") for part in _PARTS],
    experiments=[Experiment(shares, [(part, "Share") for part in _PARTS])],
)
