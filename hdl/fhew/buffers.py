"""RAMs with one write port and synchronous reads, and the polynomial buffer on them."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib.memory import Memory

from ..pipeline import UNINITIALISED, register, wire


class Ram:
    def __init__(self, m: Module, name: str, bits: int, depth: int) -> None:
        self._m = m
        self._memory = Memory(shape=bits, depth=max(2, depth), init=[], attrs={UNINITIALISED: 1})
        m.submodules[name] = self._memory

    def write(self, enable: Value, address: Value, word: Value) -> None:
        port = self._memory.write_port()
        self._m.d.comb += [port.en.eq(enable), port.addr.eq(address), port.data.eq(word)]

    def read(self, address: Value, enable: Value | int = 1) -> Value:
        """The word, one cycle later."""
        port = self._memory.read_port()
        self._m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
        return port.data


class PolynomialBuffer:
    """Lines of two neighbouring coefficients. It writes two lines and reads two in each cycle.

    Beat c at the distance d, a power of two, is the c-th line whose bit d is 0, and the line d
    after it. Their numbers differ in one bit, so banking by parity never puts them together.
    """

    def __init__(self, m: Module, width: int, beats: int) -> None:
        self._m, self._width = m, width
        self._banks = [Ram(m, f"bank{parity}", 2 * width, beats) for parity in range(2)]

    def _rows(self, name: str, beat: Value, distance: Value | int) -> tuple[Value, list[Value]]:
        """Whether the first line is in the odd bank, and the row in each bank."""
        low = wire(self._m, f"{name}_low", (beat & (distance - 1))[: len(beat)])
        first = wire(self._m, f"{name}_line", (beat ^ low).shift_left(1) | low)
        crossed = wire(self._m, f"{name}_crossed", beat.xor())
        return crossed, _crossed(crossed, first[1:], (first | distance)[1:])

    def write(self, enable: Value, beat: Value, distance: Value | int, words: list[Value]) -> None:
        crossed, rows = self._rows("write", beat, distance)
        lines = _crossed(crossed, Cat(words[:2]), Cat(words[2:]))
        for bank, row, line in zip(self._banks, rows, lines, strict=True):
            bank.write(enable, row, line)

    def read(self, beat: Value, distance: Value | int) -> list[Value]:
        """The four words, one cycle later."""
        m, (crossed, rows) = self._m, self._rows("read", beat, distance)
        even, odd = (bank.read(row) for bank, row in zip(self._banks, rows, strict=True))
        lines = _crossed(register(m, "was_crossed", crossed), even, odd)
        return [
            wire(m, f"read_word{2 * number + k}", line.word_select(k, self._width))
            for number, line in enumerate(lines)
            for k in range(2)
        ]


def _crossed(condition: Value, first: Value, second: Value) -> list[Value]:
    return [Mux(condition, second, first), Mux(condition, first, second)]
