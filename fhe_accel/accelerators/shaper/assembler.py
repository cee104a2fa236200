"""Programs in the instruction set of Table 1, on named buffers (docs/shaper.md has the syntax)."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import InputError
from ...hdl.shaper.isa import Ahe, Control, Integer, Move, Share

HOST, DEVICE, SCRATCH = SPACES = "host", "device", "scratch"


class Parameter(NamedTuple):
    """An operand: its slot's `field`, and for Paillier the wide `numbers` of an item there."""

    field: str
    space: str = SCRATCH
    numbers: int = 0


class Form(NamedTuple):
    slot: str
    operation: Any
    parameters: tuple[Parameter, ...] = ()
    has_exponent: bool = False


def _paillier(operation: Ahe, *, has_exponent: bool = False, **numbers: int) -> Form:
    parameters = tuple(Parameter(name, SCRATCH, count) for name, count in numbers.items())
    return Form("ahe", operation, parameters, has_exponent)


def _move(operation: Move, **spaces: str) -> Form:
    return Form("move", operation, tuple(Parameter(*item) for item in spaces.items()))


#: A secret key is this many wide numbers, and serves every item.
KEY_NUMBERS = 16
_VECTORS = Parameter("x"), Parameter("y"), Parameter("out")
#: Each instruction takes a length, and then its parameters in the order of Table 1.
FORMS = {
    "AHE.init": _move(Move.INIT, x=DEVICE),
    "AHE.enc": _paillier(Ahe.ENC, x=1, y=1, z=KEY_NUMBERS, out=2, has_exponent=True),
    "AHE.dec": _paillier(Ahe.DEC, x=2, z=KEY_NUMBERS, out=1, has_exponent=True),
    "AHE.ccadd": _paillier(Ahe.CCADD, x=2, y=2, out=2),
    "AHE.pcadd": _paillier(Ahe.PCADD, y=1, x=2, out=2),
    "AHE.pcmul": _paillier(Ahe.PCMUL, y=1, x=2, out=2, has_exponent=True),
    "SS.gen": Form("share", Share.GEN, (Parameter("out"),)),
    "Int.add": Form("integer", Integer.ADD, _VECTORS),
    "Int.mul": Form("integer", Integer.MUL, _VECTORS),
    "DM.ld": _move(Move.DM_LD, out=DEVICE, x=HOST),
    "DM.st": _move(Move.DM_ST, x=DEVICE, out=HOST),
    "SPM.ld": _move(Move.SPM_LD, out=SCRATCH, x=DEVICE),
    "SPM.st": _move(Move.SPM_ST, x=SCRATCH, out=DEVICE),
    "AHE.shift": _paillier(Ahe.SHIFT, x=2, out=2, has_exponent=True),
    "AHE.encpub": _paillier(Ahe.ENCPUB, x=1, y=1, out=2, has_exponent=True),
    "AHE.decmdiv": _paillier(Ahe.DECMDIV, x=2, z=KEY_NUMBERS, out=1, has_exponent=True),
    "AHE.mm": _paillier(Ahe.MM, x=1, y=1, z=1, out=1),
    "AHE.mdiv": _paillier(Ahe.MDIV, x=1, y=1, z=1, out=2),
    "AHE.red": _paillier(Ahe.RED, x=1, y=1, out=1),
    "AHE.me": _paillier(Ahe.ME, x=1, y=1, out=1, has_exponent=True),
    # These two take the register's value in place of a length. The scheduler sets the second.
    "CSR.seed": Form("control", Control.SEED),
    "CSR.work": Form("control", Control.WORK),
}


class Buffer(NamedTuple):
    """`size` counts rows in the scratchpad, and 256-bit beats elsewhere."""

    name: str
    space: str
    size: int

    def at(self, offset: int = 0) -> "Pointer":
        return Pointer(self, offset)


class Pointer(NamedTuple):
    """To a Paillier instruction, `shares` means one 64-bit word an item, and `same` one item."""

    buffer: Buffer
    offset: int = 0
    mode: str = ""

    def __str__(self) -> str:
        return (
            self.buffer.name
            + f"+{self.offset}" * bool(self.offset)
            + f":{self.mode}" * bool(self.mode)
        )


class Instruction(NamedTuple):
    """`bits` is an exponent's. `beats` is how much of each row moves, by default a number's."""

    mnemonic: str
    length: int
    pointers: tuple[Pointer, ...] = ()
    bits: int = 0
    beats: int = 0

    @property
    def form(self) -> Form:
        return FORMS[self.mnemonic]

    def __str__(self) -> str:
        length = "<secret>" if self.mnemonic == "CSR.seed" else self.length
        options = (
            f"{name}={value}" for name in ("bits", "beats") if (value := getattr(self, name))
        )
        return f"{self.mnemonic} " + ", ".join(map(str, (length, *self.pointers, *options)))


@dataclass
class Program:
    """Instructions that mean what they would if they ran one by one, in this order."""

    buffers: dict[str, Buffer] = field(default_factory=dict)
    instructions: list[Instruction] = field(default_factory=list)

    def buffer(self, space: str, name: str, size: int) -> Buffer:
        if name in self.buffers:
            raise InputError(f"{name} is declared twice.")
        self.buffers[name] = Buffer(name, space, size)
        return self.buffers[name]

    def emit(self, mnemonic: str, length: int, *pointers: Pointer, **options: int) -> None:
        if mnemonic not in FORMS:
            raise InputError(f"There is no instruction {mnemonic}. Choose from {', '.join(FORMS)}.")
        form = FORMS[mnemonic]
        if [pointer.buffer.space for pointer in pointers] != [p.space for p in form.parameters]:
            spaces = "".join(f", a {parameter.space} buffer" for parameter in form.parameters)
            raise InputError(f"{mnemonic} takes a number{spaces}.")
        allowed = {"bits": form.has_exponent, "beats": mnemonic.startswith("SPM")}
        if unknown := [name for name in options if not allowed.get(name)]:
            raise InputError(f"{mnemonic} has no option {unknown[0]}.")
        if form.has_exponent and not options.get("bits"):
            raise InputError(f"{mnemonic} needs bits=, the length of its exponent.")
        for pointer, parameter in zip(pointers, form.parameters, strict=True):
            is_result = parameter.field == "out"
            can_be_share = parameter.numbers == 1 and not (is_result and mnemonic == "AHE.me")
            modes = {"": True, "shares": can_be_share, "same": parameter.numbers and not is_result}
            if not modes.get(pointer.mode):
                raise InputError(f"{mnemonic} cannot take {pointer} there.")
        self.instructions.append(Instruction(mnemonic, length, pointers, **options))


_NUMBER = r"0x[0-9a-fA-F]+|0|[1-9][0-9]{0,79}"
_NAME = r"[A-Za-z_]\w*"


def _statement(program: Program, text: str) -> None:
    if declared := re.fullmatch(rf"({'|'.join(SPACES)})\s+({_NAME})\s+({_NUMBER})", text):
        program.buffer(declared[1], declared[2], int(declared[3], 0))
        return
    if not (match := re.fullmatch(rf"(\S+)\s+({_NUMBER})\s*((?:,[^,]*)*)", text)):
        raise InputError("Expected `SPACE NAME SIZE`, or `MNEMONIC LENGTH, OPERAND, ...`.")
    pointers, options = [], {}
    for operand in map(str.strip, match[3].split(",")[1:]):
        if option := re.fullmatch(rf"(bits|beats)=({_NUMBER})", operand):
            options[option[1]] = int(option[2], 0)
            continue
        place = re.fullmatch(rf"({_NAME})(?:\+({_NUMBER}))?(?::(\w+))?", operand)
        if not place or place[1] not in program.buffers:
            raise InputError(f"{operand!r} is no declared buffer.")
        pointers.append(Pointer(program.buffers[place[1]], int(place[2] or "0", 0), place[3] or ""))
    program.emit(match[1], int(match[2], 0), *pointers, **options)


def assemble(source: str) -> Program:
    program = Program()
    for number, line in enumerate(source.splitlines(), 1):
        try:
            if text := line.partition("#")[0].strip():
                _statement(program, text)
        except InputError as error:
            raise InputError(f"Line {number}: {error}") from None
    return program
