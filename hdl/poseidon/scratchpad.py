"""The scratchpad: one RAM for each slot, and a slot holds one limb."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from ..pipeline import UNINITIALISED, select, wire


class Side:
    """One engine's use of the slots. The program never lets both engines use one slot at once."""

    def __init__(self, name: str, bits: int, rows: int, slots: int) -> None:
        #: One bit for each slot whose row is read in this cycle.
        self.reads = Signal(slots, name=f"{name}_reads")
        self.writes = Signal(slots, name=f"{name}_writes")
        self.read_row = Signal(range(rows), name=f"{name}_read_row")
        self.write_row = Signal(range(rows), name=f"{name}_write_row")
        self.data = Signal(bits, name=f"{name}_data")


class Scratchpad:
    def __init__(self, m: Module, bits: int, rows: int, slots: int) -> None:
        self._m, self._outputs = m, []
        self.operators = ours = Side("operators", bits, rows, slots)
        self.memory = theirs = Side("memory", bits, rows, slots)
        for slot in range(slots):
            ram = Memory(shape=bits, depth=rows, init=[], attrs={UNINITIALISED: 1})
            m.submodules[f"slot{slot}"] = ram
            read, write = ram.read_port(), ram.write_port()
            is_stored, is_loaded = theirs.reads[slot], theirs.writes[slot]
            m.d.comb += [
                read.en.eq(ours.reads[slot] | is_stored),
                read.addr.eq(Mux(is_stored, theirs.read_row, ours.read_row)),
                write.en.eq(ours.writes[slot] | is_loaded),
                write.addr.eq(Mux(is_loaded, theirs.write_row, ours.write_row)),
                write.data.eq(Mux(is_loaded, theirs.data, ours.data)),
            ]
            self._outputs.append(read.data)

    def output(self, name: str, slot: Value) -> Value:
        """The row that a slot last read."""
        return wire(self._m, name, select(self._m, name, slot, self._outputs))
