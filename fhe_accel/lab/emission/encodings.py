"""The part of a data sheet that says what each bit means.

Tables of fields and opcodes are made from the declarations that the cores are built from.
"""

import enum
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from amaranth import Shape
from amaranth.lib import data

from ...backends.rtl.circuit import Circuit, RoleCircuit
from ...backends.rtl.driven import DrivenCircuit
from ...hdl import keccak
from ...hdl.fhew import common as fhew
from ...hdl.fhew import sequencer
from ...hdl.nvme_tfhe import orders
from ...hdl.poseidon import isa as poseidon
from ...hdl.shaper import engine
from ...hdl.shaper import isa as shaper
from ...hdl.trident import top as trident

_BARRETT = """\
### Barrett's settings

For a modulus q and words of w bits, `modulus` is q, `shift` is w less the bits of q, and
`reciprocal` is floor((2^(w + v) - 1) / (q 2^shift)) - 2^v. All three are 0 for q = 2^w. Here v is w
plus the reducer's headroom: `headroom` in `sbt`, the stages that a block fuses in `poseidon` and
`trident`, and otherwise 0."""

_FUSED_TABLE = """\
### The fused transform's twiddles

A block has R = 2^k ports and fuses k stages, and a beat has 2^l words. The polynomials have
N = 2^n coefficients, a buffer has 2^s words, and r is a root of X^N + 1 modulo q. Value j is the
polynomial at r^p(j), where p(j) is twice the n-bit reversal of j, plus 1.

1. The phases t are those with t k < n. They go from the highest down, or from 0 up for the inverse.
2. With w = min(t k, s - l), phase t has 2^max(0, n - w - l) rows. `table_rows` counts them all.
3. In row y, block b has a word for each pair (u, v) below R whose lowest set bits are the same,
   (0, 0) included, in order of u and then v. For the inverse, swap u and v after that ordering.
4. Let A = 2^min(k, n - t k) - 1. The word is 0 if u and v differ in a bit outside A. Otherwise it
   is r^e, with j = (y << (w + l)) | (b R << t k) | ((u & (u - 1) & A) << t k) and
   e = p(j mod N) ((v & A) << t k). The inverse has r^-e, and in phase 0 that times 1/N.
5. Each block's words are padded with zeros to a multiple of R. A beat has the next R words of each
   block, lowest block first.

With `twist`, let c be the largest multiple of k that is at most log2(`degree`) - 2, or else 0. If
n > c, the phases start at bits 0, k, ..., c and then c + 1, c + 1 + k, ..., which stand for t k.
The pairs with u = v come first at any n. Below c, a phase has c + 1 for n in rule 2, and
p(j mod 2^(c + 1)) - 1 in rule 4. The phase at c has no such rows. Instead the table ends with
2^(s - l) beats. With w = min(c, s - l), word x of beat y is for the index i that has bit b of x at
w + (c + b - w) mod l, and the bits of y in order at its other places. With i mod N = h + j, for j
below 2^(c + 1) and h a multiple of that, it is r^(p(h) j), and for the inverse as in rule 4."""

_AUTOMORPHISM = """\
### The automorphism's settings

A polynomial of N = 2^`log_degree` words goes in as R rows of C = `lanes` words, lowest index first,
and x(X^g) modulo X^N + 1 and q comes out the same way. With `transformed`, the words are NTT values
in bit-reversed order. `modulus` is q, or 0 for 2^width. `exponent` is {} modulo 2N for
coefficients, and {} for values."""

_QUARTERS = """\
### Wide numbers

Each field of a beat holds a quarter of a wide number, lowest quarter first. With k = `radix`,
l = `width` and d = k + ceil(log2(tau)), the `reciprocal` of a modulus m is
floor(2^(2d + 2) / (floor(m / 2^(l - d - 2)) + 1))."""

_POSEIDON = f"""\
### Programs

A beat of `i` runs `instructions` instructions from beat `address`, on limbs of 2^`log_degree`
words. In memory each takes {poseidon.INSTRUCTION_BITS} bits, or one beat if that is more. It
belongs to the memory engine or to the operators, which run side by side. A program runs
{poseidon.PAGE} instructions, a page, at a time. An instruction starts once its engine is free and
the other engine has finished `after` of its own instructions of that page. `result`, `a`, `b` and
`c` are slots of the scratchpad: LOAD and STORE use `result`, and ADD is a + c. The two flags put
`factor` for b and `offset` for c. For X -> X^g, AUTOMORPHISM takes g and PERMUTE 1/g modulo 2N as
`factor`. Without `hfauto` it is the other way round. A transform with `defers` ends once it has
begun, and COLLECT takes the oldest such result. At most two may wait. While one does, no MULTIPLY
may run, nor a transform without `defers`. Its table is in use until its COLLECT, or the next
transform, has finished."""

_TRIDENT = """\
### Instructions

LANES gives a b + c, or a b - c with `subtract`. An operand b or c is `rows` rows of the scratchpad
from `start`, over and over, or with no rows `constant` in each lane. TWIDDLES loads the table of
TRANSFORM, which is the fused transform below with k = 3. CURVE multiplies points of the binary
curve whose constant b is `curve`: 512 bits hold x, y and the scalar at 21 bytes each, and give x
and y. HASH is a BLAKE2b compression: 2,048 bits hold the state (512), the block (1,024), the count
of bytes (64) and whether it is the last (1), and give the next state."""

_STEPS = """\
A beat is a step, which puts `inputs` on the module's pins. It lasts one cycle, or until each output
that it marks in `high` is high and each in `low` is low. With `read`, `o_payload` in its last cycle
is a result. Between steps the pins are 0."""

_NVME = """\
### Settings

Addresses and sizes count beats of external memory. N is 2^`log_degree`. The `gadget_` settings
serve external products, and the `switching_` ones key switches: a gadget is `digits` digits of
`bits` bits above `skipped` bits, cut after adding `offset`."""


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines: list[Iterable[object]] = [header, ["---"] * len(header), *rows]
    cells = ((str(cell).replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _comment(source: str, name: str) -> str:
    """The comment above the assignment to this name, or beside it."""
    found = re.search(rf"(?m)^((?: *#.*\n)*) *{name} = [^#\n]*(#.*)?", source)
    return " ".join(re.sub("#:?", "", f"{found[1]} {found[2] or ''}").split()) if found else ""


def _values(kind: type[enum.IntEnum]) -> str:
    source = inspect.getsource(kind)
    rows = ([x.value, x.name, _comment(source, x.name)] for x in kind)
    parts = f"### `{kind.__name__}`", kind.__doc__, table(["Value", "Name", "Meaning"], rows)
    return "\n\n".join(filter(None, parts))


def _fields(shape: Any, name: str = "", low: int = 0) -> Iterator[list[str]]:
    """Each field's bits and name. An array of words is one row, and a longer array two."""
    bits = Shape.cast(shape).width
    place = f"{low + bits - 1}:{low}" if bits > 1 else str(low)
    if isinstance(shape, data.ArrayLayout):
        each = Shape.cast(shape.elem_shape).width
        if shape.length > 1:
            yield [place, f"`{name or 'all'}`", f"{shape.length} of {each} bits, lowest first"]
        if shape.length == 1 or isinstance(shape.elem_shape, data.Layout):
            yield from _fields(shape.elem_shape, name + "[0]" * (shape.length > 1), low)
    elif isinstance(shape, data.Layout):
        for key, field in shape:
            yield from _fields(field.shape, f"{name}.{key}".lstrip("."), low + field.offset)
    elif bits:
        is_enum = isinstance(shape, enum.EnumType)
        yield [place, f"`{name or 'all'}`", f"See `{shape.__name__}`" if is_enum else ""]


def _layout(title: str, shape: Any, note: str = "") -> str:
    parts = f"### {title}", note, table(["Bits", "Field", "Note"], _fields(shape))
    return "\n\n".join(filter(None, parts))


def _note(module: ModuleType, name: str) -> str:
    return _comment(inspect.getsource(module), name)


def _particulars(circuit: Circuit) -> list[str]:
    """What a built-in core's own description leaves out."""
    match None if circuit.design.outside else circuit.name:
        case "ntt_fused":
            return [_FUSED_TABLE]
        case "hfauto":
            return [_AUTOMORPHISM.format("g", "1/g")]
        case "auto":
            return [_AUTOMORPHISM.format("1/g", "g")]
        case "mm":
            return ["`shift` is `width` less the bits of the modulus."]
        case "keccak":
            return [_note(keccak, "MESSAGE")]
        case "shaper_mm":
            return [_QUARTERS, _values(engine.Operation)]
        case "fhew":
            loop = f"### The sequencer's loop\n\n{inspect.getdoc(sequencer.Sequencer)}"
            return [_values(sequencer.Opcode), _values(fhew.Operation), loop]
        case "poseidon":
            instruction = _layout("An instruction", poseidon.INSTRUCTION)
            return [_POSEIDON, instruction, _values(poseidon.Op), _BARRETT, _FUSED_TABLE]
        case "trident":
            return [_TRIDENT, _values(trident.Op), _BARRETT, _FUSED_TABLE]
        case "shaper":
            units = shaper.Ahe, shaper.Share, shaper.Integer, shaper.Move, shaper.Control
            notes = [_note(shaper, name) for name in ("POINTER", "MODULI", "STATUS")]
            return [" ".join(notes), *map(_values, units)]
        case "nvme_tfhe":
            kinds = orders.Opcode, orders.Source, orders.Transform, orders.Sink, orders.Operation
            note = _note(orders, "INSTRUCTION")
            instruction = _layout("An instruction of RUN", orders.INSTRUCTION, note)
            return [_note(orders, "ORDER"), _NVME, *map(_values, kinds), instruction]
    return []


def sections(circuit: Circuit) -> list[str]:
    found = []
    if isinstance(circuit, DrivenCircuit):
        for name in (*circuit.ports.inputs, "o"):
            payload = getattr(getattr(circuit.component, name, None), "payload", None)
            if payload is not None and isinstance(payload.shape(), data.Layout):
                found.append(_layout(f"A beat of `{name}`", payload.shape()))
    elif isinstance(circuit, RoleCircuit) and circuit.script:
        found.append(_layout("A beat of an input stream", circuit.script.layout, _STEPS))
    elif isinstance(circuit, RoleCircuit) and circuit.degree == 1:
        words = "a, b and b's companion" if circuit.conventions.form == "shoup" else "a and b"
        found.append(
            f"Words have {circuit.width} bits. A beat of `i` holds {words} for each lane, lowest "
            "first, and a beat\nof `o` holds each lane's result."
        )
    found += _particulars(circuit)
    if "Barrett's" in circuit.description:
        found.append(_BARRETT)
    return ["## Encodings", *found] if found else []
