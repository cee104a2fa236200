"""The instruction set of Table 1, as the five slots of a bundle, and the sizes of a machine."""

from dataclasses import dataclass
from enum import IntEnum

from amaranth.lib import data

from .. import rules
from .engine import ROUND_CYCLES, STAGES, Geometry
from .serial import QUARTERS

WORD = 64
#: The bits in a beat of device or host memory.
BUS = 256
ADDRESS_BITS = 20
#: The wide numbers that a micro-program may keep for each item in flight.
WORK_NUMBERS = 16
#: `AHE.init` loads n, p^2 and q^2, then a row with the reciprocal of each, and then the table.
MODULI = 3
KEY_ROWS = MODULI * (QUARTERS + 1)


class Ahe(IntEnum):
    """`ENC` and `DEC` need the secret key. From `SHIFT` on, these are additions to Table 1."""

    NOP = 0
    ENC = 1
    DEC = 2
    CCADD = 3
    PCADD = 4
    PCMUL = 5
    SHIFT = 6
    ENCPUB = 7
    DECMDIV = 8
    MM = 9
    MDIV = 10
    RED = 11
    ME = 12


class Share(IntEnum):
    NOP = 0
    GEN = 1


class Integer(IntEnum):
    NOP = 0
    ADD = 1
    MUL = 2


class Move(IntEnum):
    NOP = 0
    DM_LD = 1
    DM_ST = 2
    SPM_LD = 3
    SPM_ST = 4
    INIT = 5


class Control(IntEnum):
    """The control registers: the generator's seed, and the row at which the work area starts."""

    NOP = 0
    SEED = 1
    WORK = 2


#: Item i starts `stride` wide numbers after item i - 1. With `shares`, it is 64-bit word number i.
POINTER = data.StructLayout({"row": ADDRESS_BITS, "stride": 2, "shares": 1})
_ROW, _LENGTH = ADDRESS_BITS, 24
SLOTS = {
    "ahe": data.StructLayout(
        {
            "operation": Ahe,
            "length": _LENGTH,
            "bits": 14,
            **dict.fromkeys(("x", "y", "z", "out"), POINTER),
        }
    ),
    "share": data.StructLayout({"operation": Share, "length": _LENGTH, "out": _ROW}),
    "integer": data.StructLayout(
        {"operation": Integer, "length": _LENGTH, "x": _ROW, "y": _ROW, "out": _ROW}
    ),
    # `length` rows of `beats` beats. Memory addresses count beats, and the scratchpad's rows.
    "move": data.StructLayout(
        {"operation": Move, "length": _LENGTH, "beats": 8, "x": 32, "out": 32}
    ),
    "control": data.StructLayout({"operation": Control, "value": 256}),
}
BUNDLE = data.StructLayout(SLOTS)
#: What a bundle gives when it ends: its cycles, and those in which the Paillier unit was busy.
STATUS = data.StructLayout({"cycles": 32, "ahe_cycles": 32})


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@dataclass(frozen=True)
class Sizes:
    """A wide number takes four rows of the scratchpad, and a row of shares is `row_words`."""

    geometry: Geometry
    engines: int
    integer_engines: int
    window: int

    def __post_init__(self) -> None:
        rules.in_range("engines", self.engines, 1, 64)
        rules.power_of_two("integer_engines", self.integer_engines, 1, 64)
        rules.in_range("window", self.window, 1, 8)
        quarter = self.geometry.quarter
        if quarter < WORD or quarter % 2 or quarter % self.window:
            raise rules.RuleError(
                f"This width and radix pass {quarter} bits a cycle. That must be even, at least "
                f"{WORD}, and a multiple of window, which is {self.window}."
            )

    @property
    def threads(self) -> int:
        return STAGES * self.engines

    @property
    def step_cycles(self) -> int:
        """A micro-instruction's rounds, or its issue if that is longer, and a round to spare."""
        return ROUND_CYCLES * (max(self.geometry.rounds, self.engines) + 1)

    @property
    def quarter_beats(self) -> int:
        return -(-self.geometry.quarter // BUS)

    @property
    def row_words(self) -> int:
        return max(_power_of_two(self.quarter_beats) * BUS // WORD, self.integer_engines)

    @property
    def work_rows(self) -> int:
        return self.threads * WORK_NUMBERS * QUARTERS

    @property
    def rows(self) -> int:
        """The work area, a key, and room for twelve more numbers an item."""
        return _power_of_two(self.work_rows + (12 * self.threads + 16) * QUARTERS)

    @property
    def windows(self) -> int:
        """The digits of an encryption's exponent, which is half as long as n."""
        return -(-self.geometry.width // (2 * self.window))

    @property
    def table_rows(self) -> int:
        """Eq. 16: two numbers for each window and nonzero digit."""
        return self.windows * 2 * ((1 << self.window) - 1) * QUARTERS
