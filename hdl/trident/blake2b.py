"""BLAKE2b's compression function (RFC 7693), pipelined."""

from amaranth import Cat, Const, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .. import rules
from ..pipeline import register, select, wire

ROUNDS = 12
IV = (
    0x6A09E667F3BCC908,
    0xBB67AE8584CAA73B,
    0x3C6EF372FE94F82B,
    0xA54FF53A5F1D36F1,
    0x510E527FADE682D1,
    0x9B05688C2B3E6C1F,
    0x1F83D9ABFB41BD6B,
    0x5BE0CD19137E2179,
)
#: The order in which each round takes the block's words, a hex digit each.
_SIGMA = (
    "0123456789abcdef",
    "ea489fd61c02b753",
    "b8c052fdae367194",
    "7931dcbe265a40f8",
    "905724afe1bc683d",
    "2c6a0b834d75fe19",
    "c51fed4a0763928b",
    "db7ec13950f4862a",
    "6fe9b308c2d714a5",
    "a2847615fb9e3cd0",
)
_STAGES_A_ROUND = 4
BLOCK = data.StructLayout({"state": 512, "block": 1024, "count": 64, "last": 1, "spare": 447})


def _words(x: Value) -> list[Value]:
    return [x[start : start + 64] for start in range(0, len(x), 64)]


class Blake2b(wiring.Component):
    """One compression a beat: `state`, a `block`, the `count` of bytes so far, and if it is `last`.

    The result is the next state. `rounds` of the twelve are unrolled, in four stages each, and a
    block passes through them as often as it must. So the latency is 49 cycles, and the mean issue
    interval is 12 / `rounds`.
    """

    latency = ROUNDS * _STAGES_A_ROUND + 1

    def __init__(self, *, rounds: int = ROUNDS) -> None:
        if ROUNDS % rules.in_range("rounds", rounds, 1, ROUNDS):
            raise rules.RuleError(f"rounds must divide {ROUNDS}, and {rounds} does not.")
        self.rounds, self.passes, self.stages = rounds, ROUNDS // rounds, rounds * _STAGES_A_ROUND
        super().__init__({"i": In(stream.Signature(BLOCK)), "o": Out(stream.Signature(512))})

    def elaborate(self, platform: object) -> object:
        m = Module()
        sizes = {"work": 1024, "state": 512, "block": 1024, "passes": range(self.passes)}
        layout, occupied = data.StructLayout(sizes), Signal(self.stages)
        leaving, entering, new = Signal(layout), Signal(layout), self.i.payload
        returns = wire(m, "returns", occupied[-1] & (leaving.passes != self.passes - 1))
        advance = wire(m, "advance", self.o.ready | ~self.o.valid)
        m.d.comb += self.i.ready.eq(advance & ~returns)
        with m.If(returns):
            m.d.comb += [entering.eq(leaving), entering.passes.eq(leaving.passes + 1)]
        with m.Else():
            tweaks = [0, 0, 0, 0, new.count, 0, Mux(new.last, 2**64 - 1, 0), 0]
            lower = (Const(word, 64) ^ tweak for word, tweak in zip(IV, tweaks, strict=True))
            m.d.comb += entering.work.eq(Cat(new.state, *lower))
            m.d.comb += [entering.state.eq(new.state), entering.block.eq(new.block)]

        item = entering
        for stage in range(self.stages):
            packed = Cat(self._mix(m, item, stage), item.state, item.block, item.passes)
            item = data.View(layout, register(m, f"stage{stage}", packed))
        m.d.comb += leaving.eq(item)
        m.d.sync += occupied.eq(Cat(returns | self.i.valid, occupied))
        m.d.sync += self.o.valid.eq(occupied[-1] & ~returns)
        m.d.sync += self.o.payload.eq(leaving.state ^ leaving.work[:512] ^ leaving.work[512:])
        return EnableInserter(advance)(m)

    def _mix(self, m: Module, item: data.View, stage: int) -> Value:
        """Half of the function G, on four columns or on four diagonals."""
        v, block = _words(item.work), _words(item.block)
        unrolled, diagonal, half = stage // 4, stage >> 1 & 1, stage & 1
        for column in range(4):
            a, b, c, d = (4 * row + (column + row * diagonal) % 4 for row in range(4))
            orders = (_SIGMA[turn % len(_SIGMA)] for turn in range(unrolled, ROUNDS, self.rounds))
            options = [block[int(order[8 * diagonal + 2 * column + half], 16)] for order in orders]
            name = f"mix{stage}_{column}"
            v[a] = wire(m, f"{name}_a", (v[a] + v[b] + select(m, name, item.passes, options))[:64])
            v[d] = wire(m, f"{name}_d", (v[d] ^ v[a]).rotate_right(16 if half else 32))
            v[c] = wire(m, f"{name}_c", (v[c] + v[d])[:64])
            v[b] = (v[b] ^ v[c]).rotate_right(63 if half else 24)
        return Cat(v)
