"""The host's command, and the instructions of an operator program.

Every instruction works on whole limbs, and belongs to one of two engines that run side by side.
A program runs a page at a time. An instruction starts once its engine is free and the other engine
has finished `after` of its own instructions of that page.
"""

import enum

from amaranth.lib import data

from ..fused import MOST_FUSION

WIDTH = 32
PAGE = 512
MOST_SLOTS = 64
#: In memory an instruction takes this many bits, or one beat if that is more.
INSTRUCTION_BITS = 256


class Op(enum.IntEnum):
    # The memory engine. `factor` is an address in beats, and `offset` the number of beats.
    LOAD = 0
    STORE = 1
    TWIDDLES = 2  # `result` says which table.
    # The operators. MULTIPLY is MM, SBT and MA in cascade: a b + c, as RNSconv needs (Fig. 4).
    ADD = 8
    SUBTRACT = 9
    MULTIPLY = 10
    # The oldest transform that was started with `defers` goes to `result`.
    COLLECT = 11
    # `factor` says which table.
    NTT = 12
    INTT = 13
    # `factor` is the unit's exponent setting. PERMUTE is the automorphism in NTT form.
    AUTOMORPHISM = 14
    PERMUTE = 15

    @property
    def is_operator(self) -> bool:
        return self >= Op.ADD


INSTRUCTION = data.StructLayout(
    {
        "op": 4,
        "after": range(PAGE + 1),
        # Slots of the scratchpad. LOAD and STORE use `result`, and ADD is a + c.
        **dict.fromkeys(("result", "a", "b", "c"), range(MOST_SLOTS)),
        # Whether `factor` stands for b, and `offset` for c.
        "b_is_constant": 1,
        "c_is_constant": 1,
        "factor": WIDTH,
        "offset": WIDTH,
        "modulus": WIDTH,
        "shift": range(WIDTH),
        "reciprocal": WIDTH + MOST_FUSION,
        # Whether a transform ends once it has begun, and leaves its result to COLLECT. At most two
        # may wait for that, and while one does, no MULTIPLY may run, nor a transform without this.
        "defers": 1,
    }
)

#: Run the `instructions` at `address`, on limbs of 2^`log_degree` words.
COMMAND = data.StructLayout({"address": 32, "instructions": 32, "log_degree": 5, "table_rows": 27})
