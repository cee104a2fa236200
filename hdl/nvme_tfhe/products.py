"""MULMOD64 and ADDMOD64: the products of two spectra with a key, and their two sums."""

from amaranth import Cat, Module, Mux, Signal, Value

from ..arithmetic import add_mod
from ..pipeline import register, select, wire
from .common import Context, gated, held, ram, tags, words_of
from .goldilocks import MODULUS, MULTIPLIER_LATENCY, multiply

_PRODUCT_STAGE = 2 + MULTIPLIER_LATENCY
#: From a key's last beat until the unit is idle.
PRODUCTS_LATENCY = _PRODUCT_STAGE + 2


class Products:
    """A multiplier for every butterfly, which take a beat of the key a cycle.

    The key's beats are `[row, spectrum]`, and each holds that row's factors for both sums.
    """

    def __init__(self, m: Module, context: Context, start: Value) -> None:
        self._m, sizes = m, context.sizes
        row_bits, order = 64 * sizes.butterflies, held(m, "order", context.order, start)
        spectra = [ram(m, f"spectrum{n}", 2 * row_bits, sizes.steps) for n in range(2)]
        self._spectrum_writes = [memory.write_port() for memory in spectra]

        beat = Signal(range(4 * sizes.steps), name="beat")
        self.ready = Signal(name="wants_key")
        fires = wire(m, "fires", self.ready & context.read_data.valid)
        is_last_step = register(m, "is_last_step", beat[2:] == context.last_step)
        last = wire(m, "last", fires & is_last_step & beat[:2].all())
        fields = {"valid": fires, "last": last, "spectrum": beat[0], "side": beat[1]}
        at = tags(m, "at", fields | {"step": beat[2:]}, _PRODUCT_STAGE + 1)
        self.busy = Signal(name="busy")
        m.d.sync += beat.eq(Mux(last, 0, beat + fires))
        m.d.sync += self.ready.eq(start | self.ready & ~last)
        m.d.sync += self.busy.eq(start | self.busy & ~at[-1].last)

        reads = [memory.read_port() for memory in spectra]
        m.d.comb += [port.addr.eq(beat[2:]) for port in reads]
        m.d.comb += [port.en.eq(fires) for port in reads]
        rows = [words_of(row, 64) for port in reads for row in words_of(port.data, row_bits)]
        inner, which = gated(m, "operands", self.busy), Cat(at[1].side, at[1].spectrum)
        digits = [
            register(inner, f"digit{lane}", select(inner, f"digit{lane}", which, options))
            for lane, options in enumerate(zip(*rows, strict=True))
        ]
        factors = words_of(context.read_data.payload, 64)

        #: While the unit is idle, `sums` has each half's two rows of this step a cycle later.
        self.step = Signal(range(sizes.steps), name="sums_step")
        self.sums: list[list[Value]] = []
        now, done = at[_PRODUCT_STAGE], at[-1]
        for half in range(2):
            banks = [ram(m, f"sum{half}_{side}", row_bits, sizes.steps) for side in range(2)]
            ports = [bank.read_port() for bank in banks]
            m.d.comb += [port.addr.eq(Mux(self.busy, at[-4].step, self.step)) for port in ports]
            even, odd = (words_of(port.data, 64) for port in ports)
            self.sums.append(even + odd)
            totals = []
            for lane, digit in enumerate(digits):
                unit = gated(m, f"lane{half}_{lane}", self.busy)
                factor = register(unit, "factor", factors[half * len(digits) + lane], cycles=2)
                product, total = multiply(unit, digit, factor), Signal(64, reset_less=True)
                stored = Mux(order.keep, Mux(at[-3].side, odd[lane], even[lane]), 0)
                stored = register(unit, "stored", stored)
                added = add_mod(unit, "sum", Mux(now.spectrum, total, stored), product, MODULUS)
                unit.d.sync += total.eq(Mux(now.valid, added, total))
                totals.append(total)
            for side, bank in enumerate(banks):
                port = bank.write_port()
                m.d.comb += [port.addr.eq(done.step), port.data.eq(Cat(totals))]
                m.d.comb += port.en.eq(done.valid & done.spectrum & (done.side == side))

    def write_spectrum(self, half: int, enable: Value, step: Value, words: list[Value]) -> None:
        port = self._spectrum_writes[half]
        self._m.d.comb += [port.en.eq(enable), port.addr.eq(step), port.data.eq(Cat(words))]
