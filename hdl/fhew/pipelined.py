"""The pipelined NTT (Section 4.3): one stage for each level, with a fixed access pattern."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib.wiring import In

from ..pipeline import register, valid_after, wire
from .buffers import PolynomialBuffer, Ram
from .common import Block, Sizes, beat_counter


class _Beats(NamedTuple):
    """A stream with no back-pressure of its own, since the whole pipeline stalls as one."""

    valid: Value
    words: list[Value]


class Pipelined(Block):
    """A polynomial every N/4 cycles. Beats are ordered as in `Iterative`.

    A polynomial shorter than `degree` enters at a later stage. Each stage keeps only the twiddles
    of its level.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, twiddle=In(sizes.twiddle))

    def elaborate(self, platform: object) -> Any:
        m = Module()
        degree, head = self.degree_now(m), list(self.i.payload)
        beats = _Beats(Const(0), head)
        for log_span in reversed(range(self.sizes.levels)):
            m.submodules[f"span{1 << log_span}"] = stage = Module()
            if 2 << log_span >= self.sizes.min_degree:
                enters = degree[log_span + 1]
                words = [Mux(enters, new, old) for new, old in zip(head, beats.words, strict=True)]
                beats = _Beats(
                    wire(stage, "entered", Mux(enters, self.i.valid, beats.valid)), words
                )
            beats = self._level(stage, degree, log_span, beats)
            if log_span > 1:
                beats = self._reordered(stage, 1 << log_span - 1, beats)
        m.d.comb += [self.o.valid.eq(beats.valid), self.o.payload.eq(Cat(beats.words))]
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        return EnableInserter(self.i.ready)(m)

    def _level(self, m: Module, degree: Value, log_span: int, beats: _Beats) -> _Beats:
        sizes, groups, write = self.sizes, degree[log_span + 1 :], self.twiddle
        table = Ram(m, "twiddles", sizes.width, sizes.degree >> log_span + 1)
        group = wire(m, "group", write.index ^ groups)
        table.write(write.valid & (group < groups), group, write.value)

        beat, _ = beat_counter(m, "beat", degree, beats.valid)
        if log_span:
            lanes, twiddles = [0, 1, 2, 3], [table.read(beat[log_span - 1 :])] * 2
        else:  # A butterfly's two words share a line.
            lanes, twiddles = [0, 2, 1, 3], [table.read(Cat(Const(k, 1), beat)) for k in range(2)]
        words = [register(m, f"word{k}", beats.words[k]) for k in lanes]
        results = self.butterflies(m, words, twiddles, inverse=False)
        valid = valid_after(m, "valid", beats.valid, sizes.butterfly.latency + 1)
        return _Beats(valid, [results[k] for k in lanes])

    def _reordered(self, m: Module, distance: int, beats: _Beats) -> _Beats:
        """From beats at this distance to beats at half of it.

        Lines move only within runs of `distance` beats, so two such runs are buffer enough. The
        paper gives every stage a whole polynomial.
        """
        written, read = (Signal(range(2 * distance), name=name) for name in ("written", "read"))
        has_run = wire(m, "has_run", written[-1] != read[-1])
        m.d.sync += [written.eq(written + beats.valid), read.eq(read + has_run)]
        buffer = PolynomialBuffer(m, self.sizes.width, 2 * distance)
        buffer.write(beats.valid, written, distance, beats.words)
        return _Beats(valid_after(m, "reordered", has_run, 1), buffer.read(read, distance // 2))
