"""One half of the NTT circuit: a row of integrated butterflies, and their banked memory."""

from typing import Any

from amaranth import Cat, Module, Mux, Value

from ..pipeline import register, wire
from .common import Context, ram, words_of
from .goldilocks import butterfly


class Half:
    """A constant-geometry transform, so that no stage needs a crossbar.

    A row is one word a lane. With S steps a stage, forward step s reads rows s and S + s and
    writes rows 2s and 2s + 1, the inverse does the opposite, and a copy keeps s and S + s. The two
    rows differ in one bit, so the parity of a row's number is a bank that the other is not in.
    Successive stages use each bank's two buffers in turn.
    """

    def __init__(self, m: Module, context: Context, forward: Value, inverse: Value) -> None:
        self._m, self._steps, self._forward, self._inverse = m, context.steps, forward, inverse
        sizes = context.sizes
        banks = [ram(m, f"bank{n}", 64 * sizes.butterflies, 2 * sizes.steps) for n in range(2)]
        self._writes = [bank.write_port() for bank in banks]
        self._reads = [bank.read_port() for bank in banks]

    def _address(self, ports: list[Any], step: Value, buffer: Value, adjacent: Value) -> None:
        for bank, port in enumerate(ports):
            row = step | Mux(step.xor() ^ bank, self._steps, 0)
            self._m.d.comb += port.addr.eq(Cat(Mux(adjacent, step, row[1:])[: len(step)], buffer))

    def read(self, step: Value, buffer: Value) -> list[Value]:
        """The words of a step's two rows, a cycle later."""
        self._address(self._reads, step, buffer, self._inverse)
        swap = register(self._m, "read_swap", step.xor())
        banks = [words_of(port.data, 64) for port in self._reads]
        return [
            Mux(swap, other, word)
            for side in range(2)
            for word, other in zip(banks[side], banks[1 - side], strict=True)
        ]

    def write(self, enable: Value, step: Value, buffer: Value, words: list[Value]) -> None:
        self._address(self._writes, step, buffer, self._forward)
        swap, lanes = wire(self._m, "write_swap", step.xor()), len(words) // 2
        rows = words[:lanes], words[lanes:]
        for bank, port in enumerate(self._writes):
            chosen = (Mux(swap, *pair) for pair in zip(rows[1 - bank], rows[bank], strict=True))
            self._m.d.comb += [port.en.eq(enable), port.data.eq(Cat(chosen))]

    def compute(self, words: list[Value], twiddles: list[Value]) -> list[Value]:
        """Two rows of results, `BUTTERFLY_LATENCY` cycles after the twiddles.

        The words come a cycle before those.
        """
        m, lanes, results = self._m, len(twiddles), []
        for lane, twiddle in enumerate(twiddles):
            m.submodules[f"butterfly{lane}"] = unit = Module()
            a = register(unit, "a", Mux(self._inverse, words[2 * lane], words[lane]))
            b = register(unit, "b", Mux(self._inverse, words[2 * lane + 1], words[lanes + lane]))
            results.append(butterfly(unit, a, b, twiddle, self._forward, self._inverse))
        adjacent = [word for pair in results for word in pair]
        return [
            wire(m, f"result{place}", Mux(self._forward, *pair))
            for place, pair in enumerate(zip(adjacent, adjacent[::2] + adjacent[1::2], strict=True))
        ]
