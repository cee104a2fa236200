"""Registers for data paths. Data needs no reset, because a valid bit travels beside it."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

#: The bound on the LUTs and DSPs between two registers. docs/physical.md has each core's figure.
LOGIC_DEPTH = 6
#: Marks a memory whose initial content does not matter. Large initialisers slow every tool.
UNINITIALISED = "uninitialised"
#: Marks a two-port memory whose words are never read in the cycle in which they are written.
NO_COLLISIONS = "no_collisions"
_LUT_RAM_DEPTH = 32


def ram(bits: int, depth: int, style: str | None = None) -> Memory:
    """An uninitialised memory. `style` asks synthesis for "block" or "ultra" RAM."""
    attributes = {UNINITIALISED: 1} if style is None else {"ram_style": style, UNINITIALISED: 1}
    return Memory(shape=bits, depth=depth, init=[], attrs=attributes)


def lane_ram(bits: int, depth: int) -> Memory:
    """A RAM beside the arithmetic. LUTs are scarcer than blocks, so they hold only short ones."""
    return ram(bits, max(depth, 2), "block" if depth > _LUT_RAM_DEPTH else None)


def register(m: Module, name: str, value: Value, *, cycles: int = 1) -> Value:
    """Delay a value through pipeline registers, which have no reset.

    Args:
        m: The Amaranth module that gets them.
        name: For the signals.
        value: What to delay.
        cycles: By how many clock edges.

    Returns:
        The last register, or the value itself for no cycles.
    """
    for stage in range(cycles):
        later = Signal(len(value), name=f"{name}_{stage}" if stage else name, reset_less=True)
        m.d.sync += later.eq(value)
        value = later
    return value


def wire(m: Module, name: str, value: Value) -> Value:
    """Name an expression, so that it is elaborated once however often it is used."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def valid_after(m: Module, name: str, valid: Value, cycles: int) -> Value:
    """A valid bit, `cycles` clock edges later. Reset clears those in flight."""
    line = Signal(cycles, name=name)
    m.d.sync += line.eq(line << 1 | valid)
    return line[-1]


class Countdown:
    """Counts down from `count`, which is loaded while `loads`. `any` is a register."""

    def __init__(self, m: Module, name: str, count: Value, loads: Value, steps: Value) -> None:
        # It holds one less than the count, below a bit that the last step borrows.
        left = Signal(len(count) + 1, name=name)
        self.any = left[-1]
        with m.If(loads):
            m.d.sync += left.eq(count + ((1 << len(count)) - 1))
        with m.Elif(steps):
            m.d.sync += left.eq(left - 1)


def select(m: Module, name: str, index: Value, options: Sequence[Value]) -> Value:
    """options[index] as a tree of two-way multiplexers."""
    for level, bit in enumerate(index):
        pairs = [options[i : i + 2] for i in range(0, len(options), 2)]
        options = [
            wire(m, f"{name}_{level}_{i}", Mux(bit, pair[1], pair[0])) if pair[1:] else pair[0]
            for i, pair in enumerate(pairs)
        ]
    return options[0]


def window(
    m: Module, name: str, value: Value, shift: Value, bits: int, *, cycles: int, left: bool = False
) -> Value:
    """The lowest `bits` of value >> shift, or with `left` the highest of value << shift.

    It takes `cycles` clock edges, while `shift` holds still. The largest steps come first, so each
    stage keeps only the bits that the later ones can reach.
    """
    for stage in range(cycles, 0, -1):
        rest = len(shift) * (stage - 1) // stage
        step, shift = shift[rest:].shift_left(rest), shift[:rest]
        kept = min(len(value), bits + (1 << rest) - 1)
        moved = (value << step)[len(value) - kept : len(value)] if left else (value >> step)[:kept]
        value = register(m, f"{name}{stage}", moved)
    return value


def add_or_subtract(a: Value, b: Value, subtracts: Value | int) -> Value:
    """a + b or a - b, modulo 2^len(a), at one LUT a bit even if b comes from a multiplexer.

    It is written as a difference, because synthesis may swap the operands of a sum, and only the
    first reaches the carry chain without a LUT of its own.
    """
    b = Cat(b, Const(0, len(a)))[: len(a)]
    adds = ~Value.cast(subtracts)
    return (Cat(Const(0, 1), a) - Cat(adds, Mux(adds, ~b, b)))[1 : len(a) + 1]
