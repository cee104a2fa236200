"""The Paillier controller's micro-programs (Section 3.3.3).

Every step is one pass of an engine. An engine's accumulator may start at any value, so the paper's
ADDI and SUB fold into the product beside them. Nothing branches on data.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from amaranth.lib import data

from .engine import Operation
from .isa import Ahe

#: The bits of a variable base's exponent for each multiplication. So ME is 1.5 products a bit.
POWER_WINDOW = 2
N, P_SQUARED, Q_SQUARED = range(3)


class Space(IntEnum):
    X = 0  # The instruction's four pointers.
    Y = 1
    Z = 2
    OUT = 3
    WORK = 4
    #: Work number `index`, or `index` ^ 2 while an odd number of a loop's turns are left.
    SWAP = 5
    #: Work number `index` + 2 d, where d is the exponent's digit in this turn.
    WINDOW = 6
    #: Half `index` & 1 of the table's entry for this turn and digit. Digit 0 gives 1, or 0 if
    #: `index` & 2. Only b can be this.
    TABLE = 7
    #: The number `index`.
    SMALL = 8
    #: The last step's `digit`. Only c can be this.
    DIGIT = 9


class Place(NamedTuple):
    space: Space
    number: int = 0

    def plus(self, offset: int) -> "Place":
        return Place(self.space, self.number + offset)


class Step(NamedTuple):
    target: Place
    a: Place
    b: Place
    c: Place = Place(Space.SMALL, 0)
    modulus: int = N
    operation: Operation = Operation.MM


class Loop(NamedTuple):
    """One turn for each `window` bits of the exponent, highest first. 0 is the table's window."""

    exponent: Place
    window: int
    steps: list[Step]


Program = list[Step | Loop]
_PLACE = data.StructLayout({"space": Space, "number": 4})
WORD = data.StructLayout(
    {
        **dict.fromkeys(("target", "a", "b", "c", "exponent"), _PLACE),
        **{"modulus": 2, "operation": Operation, "window": 2},
        # A loop's last step goes `back` so many steps.
        **{"ends_loop": 1, "back": 4, "ends_program": 1},
    }
)

_X, _Y, _Z, _OUT = (Place(space) for space in (Space.X, Space.Y, Space.Z, Space.OUT))
_ZERO, _ONE, _DIGIT = Place(Space.SMALL, 0), Place(Space.SMALL, 1), Place(Space.DIGIT)
_POWERS, _A, _B, _C, _CARRY = (Place(Space.WORK, number) for number in (0, 8, 10, 12, 14))
_NOW, _NEXT = Place(Space.SWAP, _A.number), Place(Space.SWAP, _B.number)
# A secret key's numbers, where Z points. Each of q's follows p's.
_N, _P_SQUARED, _JOIN_P, _ORDER_P, _FACTOR_P, _OFFSET, _LAMBDA, _LAMBDA_INVERSE = (
    _Z.plus(number) for number in (0, 3, 7, 9, 11, 13, 14, 15)
)


def _copy(target: Place, low: Place, high: Place) -> list[Step]:
    return [Step(target, low, _ONE), Step(target.plus(1), high, _ONE)]


def _divide(target: Place, a: Place, b: Place, c: Place, modulus: int = N) -> list[Step]:
    """The remainder of (a b + c) / m into `target`, and the quotient after it."""
    return [
        Step(target, a, b, c, modulus),
        Step(target.plus(1), a, b, _DIGIT, modulus, Operation.MDIV),
    ]


def _multiply(target: Place, x: Place, y: Place, y_high: Place | None = None) -> list[Step]:
    """A product modulo n^2, on digits in base n. `target` must be neither operand."""
    high = target.plus(1)
    return [
        *_divide(target, x, y, _ZERO),
        Step(high, x, y_high or y.plus(1), high),
        Step(high, x.plus(1), y, high),
    ]


def _power(target: Place, first: Step, exponent: Place) -> Program:
    """ME: what the step `first` computes, to the power, modulo that step's modulus."""
    modulus, base = first.modulus, _POWERS.plus(2)
    square = Step(target, target, target, _ZERO, modulus)
    return [
        first._replace(target=base),
        *(Step(place, _ONE, _ONE, _ZERO, modulus) for place in (_POWERS, target)),
        *(Step(base.plus(2 * i), base.plus(2 * i - 2), base, _ZERO, modulus) for i in (1, 2)),
        Loop(exponent, POWER_WINDOW, [square, square, square._replace(b=Place(Space.WINDOW))]),
    ]


def _recombine(target: Place) -> list[Step]:
    """Eq. 10: from residues modulo p^2 in A and q^2 in B, to digits in base n."""
    return [
        Step(_CARRY, _A, _JOIN_P, _ZERO, Q_SQUARED),
        Step(_CARRY, _B, _JOIN_P.plus(1), _CARRY, Q_SQUARED),
        *_divide(target, _CARRY, _P_SQUARED, _A),
    ]


def _encrypt() -> Program:
    """Eq. 9: X is the plaintext and Y the exponent. The loop is both halves' ME_P."""
    halves = (_A, P_SQUARED), (_B, Q_SQUARED)
    fixed = [Step(c, c, Place(Space.TABLE, i), _ZERO, m) for i, (c, m) in enumerate(halves)]
    return [*(Step(c, _X, _N, _ONE, m) for c, m in halves), Loop(_Y, 0, fixed), *_recombine(_OUT)]


def _encrypt_publicly() -> Program:
    turn = _multiply(_NEXT, _NOW, Place(Space.TABLE, 0), Place(Space.TABLE, 3))
    return [*_copy(_NOW, _ONE, _X), Loop(_Y, 0, turn), *_copy(_OUT, _A, _A.plus(1))]


def _residue(prime: int) -> Step:
    """X modulo p^2 or q^2. With X in base n, this takes the place of the paper's RED."""
    return Step(_A, _X.plus(1), _N, _X, P_SQUARED + prime)


def _decrypt() -> Program:
    program: Program = []
    for prime, (before, after) in enumerate([(_OFFSET, _C), (_C, _OUT)]):
        program += _power(_A, _residue(prime), _ORDER_P.plus(prime))
        program += _divide(_B, _A, _N, _ZERO, P_SQUARED + prime)
        program.append(Step(after, _B.plus(1), _FACTOR_P.plus(prime), before))
    return program


def _decrypt_by_mdiv() -> Program:
    """Eq. 12 to 15."""
    return [
        *_power(_A, _residue(0), _LAMBDA),
        *_power(_B, _residue(1), _LAMBDA),
        *_recombine(_C),
        Step(_OUT, _C.plus(1), _LAMBDA_INVERSE),
    ]


def _multiply_by_plaintext() -> Program:
    turn = [*_multiply(_A, _OUT, _OUT), *_multiply(_B, _A, _A)]
    return [
        *_copy(_POWERS, _ONE, _ZERO),
        *_copy(_POWERS.plus(2), _X, _X.plus(1)),
        *_multiply(_POWERS.plus(4), _X, _X),
        *_multiply(_POWERS.plus(6), _POWERS.plus(4), _X),
        *_copy(_OUT, _ONE, _ZERO),
        Loop(_Y, POWER_WINDOW, [*turn, *_multiply(_OUT, _B, Place(Space.WINDOW))]),
    ]


PROGRAMS: dict[Ahe, Program] = {
    Ahe.ENC: _encrypt(),
    Ahe.DEC: _decrypt(),
    Ahe.CCADD: [*_multiply(_OUT, _X, _Y)],
    Ahe.PCADD: [Step(_OUT, _X, _ONE), Step(_OUT.plus(1), _X, _Y, _X.plus(1))],
    Ahe.PCMUL: _multiply_by_plaintext(),
    Ahe.SHIFT: [
        *_copy(_NOW, _X, _X.plus(1)),
        Loop(_ZERO, 1, _multiply(_NEXT, _NOW, _NOW)),
        *_copy(_OUT, _A, _A.plus(1)),
    ],
    Ahe.ENCPUB: _encrypt_publicly(),
    Ahe.DECMDIV: _decrypt_by_mdiv(),
    Ahe.MM: [Step(_OUT, _X, _Y, _Z)],
    Ahe.MDIV: [*_divide(_OUT, _X, _Y, _Z)],
    Ahe.RED: [Step(_OUT, _X, _Y, operation=Operation.RED)],
    Ahe.ME: _power(_OUT, Step(_A, _X, _ONE), _Y),
}


def passes(operation: Ahe, bits: int, window: int) -> int:
    """The engine passes for one item, with exponents of `bits` bits and a table of this window."""
    return sum(
        len(part.steps) * -(-bits // (part.window or window)) if isinstance(part, Loop) else 1
        for part in PROGRAMS[operation]
    )


def rom() -> tuple[list[data.Const], dict[Ahe, int]]:
    """The micro-instructions, and where each program starts."""
    words: list[dict[str, Any]] = []
    starts = {}
    for operation, program in PROGRAMS.items():
        starts[operation] = len(words)
        # A step before a loop must know its turns too, to find a `SWAP` number.
        window = next((part.window for part in program if isinstance(part, Loop)), 0)
        for part in program:
            loop = part if isinstance(part, Loop) else Loop(_ZERO, window, [part])
            for step in loop.steps:
                fields = {**step._asdict(), "exponent": loop.exponent, "window": loop.window}
                words.append(
                    {k: v._asdict() if isinstance(v, Place) else v for k, v in fields.items()}
                )
            words[-1] |= {"ends_loop": int(loop is part), "back": len(loop.steps) - 1}
        words[-1]["ends_program"] = 1
    return [WORD.const(word) for word in words], starts
