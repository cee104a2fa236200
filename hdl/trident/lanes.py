# amaranth: UnusedElaboratable=no
"""Trident's FHE units (Figures 10 and 11): PoM cores and MM lanes around one shared reducer."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..arithmetic import ModAdd
from ..operators import Mm, Sbt, SharingNtt
from ..pipeline import add_or_subtract, register, wire
from ..streams import Fifo, link

WIDTH, FUSION = 32, 3
#: The plain modulus, and the bits of a residue. Two fit in a word that is two bits wider.
FERMAT, HALF = 65537, 17
#: The room for results beyond those in flight.
_SPARE_ROWS = 8


def _fermat_lane(m: Module, a: Value, b: Value, c: Value, latency: int) -> Value:
    """a b + c mod 2^16 + 1. As 2^16 is -1, that takes one DSP and no reducer."""
    product = register(m, "product", register(m, "a", a) * register(m, "b", b))
    high, low = product[16:33], product[:16]
    rest = register(m, "rest", (low - high)[: HALF + 1])
    total = register(m, "total", (rest.as_signed() + register(m, "c", c, cycles=3))[: HALF + 2])
    # That is from 1 - q to 2 q - 3, so correct it twice as non-restoring division does.
    nearer = register(m, "nearer", add_or_subtract(total[:-1], Const(FERMAT), ~total[-1]))
    residue = add_or_subtract(nearer[:-1], Mux(nearer[-1], FERMAT, 0), 0)
    return register(m, "residue", residue, cycles=latency - 5)


class FheUnits(wiring.Component):
    """`i` and `o` are the lanes: a b + c, or a b - c if `subtract` is set. `pom` is the transform.

    Both send their products to the same reducers, and `transforming` says whose turn it is. Those
    cannot stall, so the lanes take a beat only when its result is sure of room in their buffer.

    If they are `twinned`, a word has 34 bits, and each lane has a twin for the modulus 65537. While
    `paired` is set, a word is two residues: the lane takes the lower, and the twin the upper.
    `swapped` exchanges the two results, and the upper is 0 unless `keeps_upper`.
    """

    def __init__(self, lanes: int, pom_cores: int, degree: int, twinned: bool) -> None:
        self.lanes, self.twinned = lanes, twinned
        self.word_bits = 2 * HALF if twinned else WIDTH
        term = data.StructLayout(dict.fromkeys("abc", self.word_bits))
        self.pom = SharingNtt(degree=degree, width=WIDTH, fusion=FUSION, blocks=pom_cores)
        self._mm = Mm(width=WIDTH, lanes=lanes, shifted=False)
        self._ma = ModAdd(width=WIDTH, lanes=lanes)
        self._sm = Sbt(
            width=WIDTH, lanes=max(lanes, self.pom.lanes), shifted=False, headroom=FUSION
        )
        self.latency = self._mm.latency + self._sm.latency + self._ma.latency + 2
        streams = {
            "i": In(stream.Signature(data.ArrayLayout(term, lanes))),
            "o": Out(stream.Signature(self.word_bits * lanes)),
        }
        names = "subtract", "transforming", "paired", "swapped", "keeps_upper"
        switches = dict.fromkeys(names, In(1))
        super().__init__({**self._sm.reducer.members, **switches, **streams})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        mm, sm, ma, results = (
            self._mm,
            self._sm,
            self._ma,
            Fifo(self.word_bits * self.lanes, self.latency + _SPARE_ROWS),
        )
        m.submodules.pom, m.submodules.results = self.pom, results
        m.submodules.mm, m.submodules.sm, m.submodules.ma = mm, sm, ma
        m.d.comb += [getattr(sm, name).eq(getattr(self, name)) for name in sm.reducer.members]
        m.d.comb += [unit.modulus.eq(self.modulus) for unit in (self.pom, ma)]
        self.pom.share(m, mm, sm, self.transforming)

        m.d.sync += self.i.ready.eq(results.level < _SPARE_ROWS - 1)
        m.d.comb += mm.i.valid.eq(self.i.valid & self.i.ready)
        m.d.comb += [ma.i.valid.eq(sm.o.valid), ma.subtract.eq(self.subtract)]
        terms, delay = list(self.i.payload), mm.latency + sm.latency
        addends = [
            register(m, f"addend{lane}", self._lower(term.c), cycles=delay)
            for lane, term in enumerate(terms)
        ]
        m.d.comb += mm.i.payload.eq(
            Cat((self._lower(term.a), self._lower(term.b)) for term in terms)
        )
        m.d.comb += ma.i.payload.eq(Cat(zip(sm.o.payload, addends, strict=False)))
        link(m, ma.o, results.i)
        if self.twinned:
            m.d.comb += results.i.payload.eq(Cat(self._pairs(m, delay + ma.latency)))
        link(m, results.o, self.o)
        return m

    def _lower(self, word: Value) -> Value:
        if not self.twinned:
            return word
        return Cat(word[:HALF], Mux(self.paired, 0, word[HALF:WIDTH]))

    def _pairs(self, m: Module, latency: int) -> list[Value]:
        words = []
        for lane, (term, own) in enumerate(zip(self.i.payload, self._ma.o.payload, strict=True)):
            m.submodules[f"twin{lane}"] = inner = Module()
            a, b, c = (wire(m, f"upper_{name}{lane}", term[name][HALF:]) for name in "abc")
            twin = _fermat_lane(inner, a, b, c, latency)
            upper = Mux(self.keeps_upper, Mux(self.swapped, own[:HALF], twin), 0)
            words += [Mux(self.swapped, twin, own[:HALF]), Mux(self.paired, upper, own[HALF:])]
        return words
