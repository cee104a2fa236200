"""Lays a program and its limbs out in external memory, and runs it with one command."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...hdl.poseidon import Poseidon
from ...hdl.poseidon.isa import COMMAND, INSTRUCTION, INSTRUCTION_BITS, Op
from ...kernels import Array
from ...numbers import negacyclic_root
from ..host import Link, pack
from .program import Instruction, Program


@lru_cache(maxsize=256)
def _twiddles(core: Poseidon, modulus: int, degree: int, inverse: bool) -> Array:
    root = negacyclic_root(modulus, degree)
    table = np.array(core.ntt.twiddle_table(modulus, degree, root, inverse), np.uint32)
    table.setflags(write=False)
    return table


def _encoded(core: Poseidon, degree: int, instruction: Instruction, address: int) -> bytes:
    op, step = instruction.op, instruction.step
    fields = {"op": int(op), "after": instruction.after, "result": instruction.result}
    if instruction.modulus:
        fields |= core.sbt.reducer.settings(instruction.modulus)
    if step is None:
        beats = core.ntt._plan.table_beats(degree) if op == Op.TWIDDLES else degree // core.lanes
        fields |= {"factor": address, "offset": beats}
    else:
        fields |= {"a": step.a, "b": step.b or 0, "c": step.c or 0, "offset": step.offset}
        fields |= {"b_is_constant": step.b is None, "c_is_constant": step.c is None}
        fields |= {"factor": step.factor, "defers": instruction.defers}
        if op in (Op.AUTOMORPHISM, Op.PERMUTE):
            settings = core.auto.settings(step.modulus, degree, step.factor, op == Op.PERMUTE)
            fields["factor"] = settings["exponent"]
    return pack(INSTRUCTION, fields).to_bytes(INSTRUCTION_BITS // 8, "little")


def arrays_of(operands: tuple[Any, ...]) -> list[Array]:
    return [x for x in operands if len(getattr(x, "shape", ())) > 1]


def run_program(link: Link, program: Program, arrays: list[Array]) -> Array:
    core, degree = link.top, arrays[0].shape[-1]
    rows, shape = degree // core.lanes, (*program.results.shape, degree)
    if not link.has_values:
        return link.get(0, shape, np.uint32)
    tables = {
        (x.modulus, x.limb): link.keep(_twiddles(core, x.modulus, degree, bool(x.limb)))
        for x in program.instructions
        if x.op == Op.TWIDDLES
    }
    first = link.reserve(rows)
    for x in arrays:
        link.put(x.astype(np.uint32, copy=False))
    written = dict.fromkeys(x.limb for x in program.instructions if x.op == Op.STORE)
    places = {limb: link.reserve(rows) for limb in written}

    def address(limb: int) -> int:
        return places.get(limb, first + rows * limb)

    text = b"".join(
        _encoded(
            core, degree, x, tables[x.modulus, x.limb] if x.op == Op.TWIDDLES else address(x.limb)
        )
        for x in program.instructions
    )
    words = np.frombuffer(text, "<u4").reshape(-1, INSTRUCTION_BITS // 32)
    command = {
        "address": link.put(np.pad(words, ((0, 0), (0, max(0, core.lanes - words.shape[1]))))),
        "instructions": len(words),
        "log_degree": degree.bit_length() - 1,
        "table_rows": core.ntt._plan.table_rows(degree),
    }
    link.send([pack(COMMAND, command)])
    limbs = [link.get(address(x), (degree,), np.uint32) for x in program.results.ravel().tolist()]
    return np.array(limbs, np.uint32).reshape(shape)
