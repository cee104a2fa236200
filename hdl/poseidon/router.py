"""The one network of switches that serves HFAuto and both ends of the NTT.

One operator streams at a time, so a limb never enters the NTT while one leaves it or HFAuto. A
network takes 16,384 LUTs for each two layers at 512 lanes, and the U280 has no room for three.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ..operators import SharingNtt
from ..pipeline import wire
from ..switches import routed
from .automorphism import HfAuto


class BankedNtt(SharingNtt):
    """Takes and gives rows in its banks' order: word w of a row is in lane w ^ `skew(row)`."""

    def _banked(self, m: Module, name: str, words: Sequence[Value], skew: Value) -> list[Value]:
        return list(words)

    def skew(self, row: Value) -> Value:
        """It has as many bits as a lane's number."""
        return Cat(self._fold(row), Const(0, self._lane_bits - self._skew_bits))


class UnroutedHfAuto(HfAuto):
    """HFAuto less its last stage. Beside each row of `o`, `swaps` says where `routed` takes it."""

    def __init__(self, *, degree: int, width: int, lanes: int) -> None:
        super().__init__(degree=degree, width=width, lanes=lanes)
        self.swaps = [Signal(1 << bit, name=f"auto_swaps{bit}") for bit in range(self._lane_bits)]

    @staticmethod
    def _routing_latency(lanes: int) -> int:
        return 0

    def _routed(self, m: Module, words: Sequence[Value], swaps: Sequence[Value]) -> list[Value]:
        m.d.comb += [own.eq(swap) for own, swap in zip(self.swaps, swaps, strict=True)]
        return list(words)


def route(
    m: Module, ntt: BankedNtt, auto: Any, operand: Value, enters: Value, maps: Value, last: Value
) -> Value:
    """A row, `routing_latency` cycles after it comes.

    That is `operand` if it `enters` the NTT, the automorphism's result while the instruction
    `maps`, and otherwise the NTT's. `last` is the number of a limb's last row.
    """
    row = Signal.like(last, name="skewed_row", reset_less=False)
    with m.If(enters | ntt.o.valid & ntt.o.ready):
        m.d.sync += row.eq((row + 1) & last)
    swaps = [(x & ~maps).replicate(1 << bit) for bit, x in enumerate(ntt.skew(row))]
    mirrors: Value = Const(0)
    if isinstance(auto, UnroutedHfAuto):
        swaps = [Mux(maps, *pair) for pair in zip(auto.swaps, swaps, strict=True)]
        mirrors = auto.transformed
    swaps = [wire(m, f"chosen_swaps{bit}", swap) for bit, swap in enumerate(swaps)]
    chosen = wire(m, "chosen", Mux(enters, operand, Mux(maps, auto.o.payload, ntt.o.payload)))
    words = [chosen.word_select(lane, ntt.width) for lane in range(ntt.lanes)]
    return Cat(routed(m, words, swaps, mirrors))
