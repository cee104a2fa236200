"""The Trident paper's parameters, for it and for its baselines."""

from functools import cache

from ...schemes import bfv
from . import bounds
from .parameters import HASHING_LOG2, Parameters

#: The slices that the paper's traffic implies, for its 64-bit and its 128-bit items.
PAPER_SLICES = {"paper-trident": 1, "paper-trident-long": 4}
_DEGREE = 8192
#: Baby steps, giant steps and the base of both windows, each of which is two products deep.
_STEPS = {"ori": (64, 1, 4), "apsi": (8, 8, 2), "mt": (8, 8, 2), "trident": (9, 7, 2)}


@cache
def paper_encryption() -> bfv.Parameters:
    """Seven 30-bit limbs, against the paper's 216 bits. No 16-bit prime batches at its degree."""
    return bfv.Parameters(degree=_DEGREE, plain_modulus=65537, modulus_bits=[30] * 6)


def paper_parameters(
    sender_size: int,
    receiver_size: int,
    *,
    slices: int,
    protocol: str = "trident",
    partitions: int | None = None,
    differential: bool = True,
    paired: bool = True,
    allow_insecure: bool = False,
) -> Parameters:
    """Tables of 8,192 rows at a load of 2/3, and about 64 items a part, whatever their errors."""
    partitions = partitions or -(-3 * receiver_size // (2 * _DEGREE))
    paired, differential = (step and protocol == "trident" for step in (paired, differential))
    baby, giant, base = (14, 9, 2) if paired else _STEPS[protocol]
    row_slots = 1 if protocol == "mt" else slices
    rows = partitions * row_slots * (_DEGREE // row_slots)
    capacity = bounds.bin_capacity(sender_size, rows, HASHING_LOG2)
    return Parameters(
        encryption=paper_encryption(),
        sender_size=sender_size,
        receiver_size=receiver_size,
        slices=slices,
        bundles=row_slots,
        parts=-(-capacity // (baby * giant // (2 if paired else 1))),
        baby_steps=baby,
        giant_steps=giant,
        baby_base=base,
        giant_base=base,
        reply_limbs=1,
        partitions=partitions,
        protocol=protocol,
        oprf="b163",
        differential=differential,
        paired=paired,
        exact=False,
        allow_insecure=allow_insecure,
    )
