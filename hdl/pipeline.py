"""Registers for data paths. Data needs no reset, because a valid bit travels beside it."""

from amaranth import Module, Signal, Value

#: Marks a memory whose initial content does not matter. Large initialisers slow every tool.
UNINITIALISED = "uninitialised"


def register(m: Module, name: str, value: Value, cycles: int = 1) -> Value:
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
