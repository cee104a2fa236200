"""Registers for data paths. Data needs no reset, because a valid bit travels beside it."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal, Value

#: Marks a memory whose initial content does not matter. Large initialisers slow every tool.
UNINITIALISED = "uninitialised"


def register(m: Module, name: str, value: Value, *, cycles: int = 1) -> Value:
    """`value`, `cycles` clock edges later."""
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


def select(m: Module, name: str, index: Value, options: Sequence[Value]) -> Value:
    """options[index] as a tree of two-way multiplexers."""
    for level, bit in enumerate(index):
        pairs = [options[i : i + 2] for i in range(0, len(options), 2)]
        options = [
            wire(m, f"{name}_{level}_{i}", Mux(bit, pair[1], pair[0])) if pair[1:] else pair[0]
            for i, pair in enumerate(pairs)
        ]
    return options[0]
