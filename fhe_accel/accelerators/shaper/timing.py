"""The cycles of a schedule, by formula. Tests hold these to the RTL."""

import math

from ...backends.report import Usage
from ...backends.rtl.simulation import Memory
from ...hdl.keccak import ROUNDS
from ...hdl.shaper.controller import FETCH_CYCLES
from ...hdl.shaper.engine import ROUND_CYCLES
from ...hdl.shaper.isa import BUNDLE, BUS, STATUS, Move, Sizes
from ...hdl.shaper.microcode import passes
from ...hdl.shaper.serial import QUARTERS
from ...hdl.shaper.shares import INTEGER_LATENCY
from ..host.port import MemoryPort, beat_bytes
from .assembler import SCRATCH, Instruction
from .scheduler import Schedule, beats_of

#: Taking a bundle, starting its units, seeing that they have ended, and saying so.
_BUNDLE_CYCLES = 4
#: From a request to the first beat or row, and from the last write to its answer.
_READ_CYCLES, _WRITE_CYCLES = 2, 2
#: Multiplying a move's rows by their beats.
_SPAN_CYCLES = 1
#: From a loaded beat's arrival to its write in the scratchpad.
_PLACE_CYCLES = 1
#: SHAKE-256 gives this many words for each permutation.
_RATE = 17


def ahe_cycles(sizes: Sizes, instruction: Instruction) -> int:
    """A Paillier instruction on operands in the scratchpad. It waits 1 to 4 cycles to start."""
    waves, last = divmod(instruction.length - 1, sizes.threads)
    steps = (waves + 1) * passes(instruction.form.operation, instruction.bits, sizes.window)
    drained = QUARTERS * (last + 1) + FETCH_CYCLES + ROUND_CYCLES * sizes.geometry.rounds + 1
    return 2 + (steps - 1) * sizes.step_cycles + max(sizes.step_cycles, drained)


def busy_cycles(plan: Schedule) -> int:
    """The cycles in which the MM engines would do the work, were they always full."""
    sizes, steps = plan.sizes, (bundle["ahe"] for bundle in plan.bundles if "ahe" in bundle)
    total = sum(s.length * passes(s.form.operation, s.bits, sizes.window) for s in steps)
    return total * QUARTERS * sizes.geometry.rounds // sizes.engines


def _usage(sizes: Sizes, memory: Memory, instruction: Instruction) -> Usage:
    form, length = instruction.form, instruction.length
    if form.slot == "control" or not length:
        return Usage()
    if form.slot == "ahe":
        return Usage(ahe_cycles(sizes, instruction))
    if form.slot == "share":
        return Usage(length + ROUNDS * -(-length // _RATE))
    if form.slot == "integer":
        return Usage(-(-length // sizes.integer_engines) + _READ_CYCLES + INTEGER_LATENCY)
    beats = length * beats_of(instruction, sizes)
    outside = [parameter.field for parameter in form.parameters if parameter.space != SCRATCH]
    moved = beats * len(outside) * BUS // 8
    port, writes = MemoryPort(memory), int("out" in outside)
    cycles = max(beats, math.ceil(port.cycles(moved)))
    cycles += port.buffering(
        reads=beats * (len(outside) - writes), writes=beats * writes, size=BUS // 8
    )
    cycles += _SPAN_CYCLES + _READ_CYCLES + _WRITE_CYCLES * writes + memory.latency * len(outside)
    places = form.operation == Move.SPM_LD
    return Usage(cycles + _PLACE_CYCLES * places, 0, moved)


def usage(plan: Schedule, memory: Memory) -> Usage:
    cycles, moved = memory.latency, 0
    for bundle in plan.bundles:
        slots = [_usage(plan.sizes, memory, instruction) for instruction in bundle.values()]
        cycles += _BUNDLE_CYCLES + max(slot.cycles for slot in slots)
        moved += (
            sum(slot.bytes_moved for slot in slots) + beat_bytes(BUNDLE.size) + STATUS.size // 8
        )
    return Usage(cycles, busy_cycles(plan), moved)
