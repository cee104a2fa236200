"""The scratchpad: slots of one limb each, interleaved by row over four banks of two-port RAM.

The memory engine has one port of every bank, and the operators have the other. Their streams each
step through a limb at a row a cycle, so two whose starts differ modulo four never meet in a bank.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.memory import WritePort

from ..pipeline import NO_COLLISIONS, ram, select, wire

BANKS = 4
#: Nine words fill the width of four UltraRAMs, or of eight block RAMs with two ports.
_COLUMN_BITS = 288
#: From this depth a bank takes at least twice as many block RAMs, which the operators need.
_SHALLOWEST_ULTRA = 1024


class Access:
    """A stream's use of `row` of `slot`, in the cycles of `enable`.

    A reader's `data` comes a cycle later, and holds until that bank's port next reads.
    """

    def __init__(self, name: str, bits: int, rows: int, slots: int) -> None:
        self.name, self.enable = name, Signal(name=f"{name}_enable")
        self.slot = Signal(range(slots), name=f"{name}_slot")
        self.row = Signal(range(rows), name=f"{name}_row")
        self.data = Signal(bits, name=f"{name}_data")


class _Port:
    """One port of every bank, which some readers and one writer share."""

    def __init__(self, m: Module, readers: Sequence[Access], writer: Access, banks: int) -> None:
        self.readers, self.writer, bits = readers, writer, banks.bit_length() - 1
        #: For each bank: the address, whether the port is used, and whether to write.
        self.requests: list[tuple[Value, Value, Value]] = []
        for bank in range(banks):
            name, users = f"{writer.name}_bank{bank}", [*readers, writer]
            hits = wire(m, name, Cat(x.enable & (x.row[:bits] == bank) for x in users))
            places = (Mux(hits[n], Cat(x.row[bits:], x.slot), 0) for n, x in enumerate(users))
            address = wire(m, f"{name}_address", reduce(or_, places))
            self.requests.append((address, wire(m, f"{name}_used", hits.any()), hits[-1]))
        #: The bank that each reader last read.
        self.sources = [Signal(bits, name=f"{x.name}_source", reset_less=True) for x in readers]
        for reader, source in zip(readers, self.sources, strict=True):
            with m.If(reader.enable):
                m.d.sync += source.eq(reader.row)


class Scratchpad:
    """The operators read `a`, `b` and `c` and write `result`. `load` and `store` take turns."""

    def __init__(self, m: Module, bits: int, rows: int, slots: int) -> None:
        self.a, self.b, self.c, self.result, self.load, self.store = (
            Access(name, bits, rows, slots) for name in ("a", "b", "c", "result", "load", "store")
        )
        self._banks = min(BANKS, rows)
        self._depth = slots * rows // self._banks
        # LUT RAM has one write port, so a short bank would otherwise be flip-flops and decoders.
        self._style = "ultra" if self._depth >= _SHALLOWEST_ULTRA else "block"
        self._ports = (
            _Port(m, [self.a, self.b, self.c], self.result, self._banks),
            _Port(m, [self.store], self.load, self._banks),
        )
        columns: list[list[Value]] = []
        for low in range(0, bits, _COLUMN_BITS):
            m.submodules[f"column{len(columns)}"] = column = Module()
            parts = (port.writer.data[low : low + _COLUMN_BITS] for port in self._ports)
            columns.append(self._column(column, [wire(m, "written", part) for part in parts]))
        readers = [reader for port in self._ports for reader in port.readers]
        for number, reader in enumerate(readers):
            m.d.comb += reader.data.eq(Cat(column[number] for column in columns))

    def _column(self, m: Module, written: Sequence[Value]) -> list[Value]:
        """Some bits of every row. Gives each reader's."""
        outputs: list[list[Value]] = [[] for _ in self._ports]
        for bank in range(self._banks):
            m.submodules[f"bank{bank}"] = memory = ram(len(written[0]), self._depth, self._style)
            memory.attrs[NO_COLLISIONS] = 1
            writes: list[WritePort] = []
            for port, words, own in zip(self._ports, written, outputs, strict=True):
                # An UltraRAM's second port sees what its first writes. No program depends on that.
                read, write = memory.read_port(transparent_for=writes), memory.write_port()
                address, is_used, is_written = port.requests[bank]
                m.d.comb += [read.addr.eq(address), read.en.eq(is_used & ~is_written)]
                m.d.comb += [write.addr.eq(address), write.en.eq(is_written), write.data.eq(words)]
                writes = [write] if self._style == "ultra" else []
                own.append(read.data)
        return [
            select(m, reader.name, source, own)
            for port, own in zip(self._ports, outputs, strict=True)
            for reader, source in zip(port.readers, port.sources, strict=True)
        ]
