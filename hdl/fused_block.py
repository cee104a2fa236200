"""k stages of an NTT fused into one step, with a single reduction for each of its 2^k results."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value

from .arithmetic import add_mod, subtract_mod
from .barrett import Barrett
from .pipeline import add_or_subtract, register, wire
from .product import Product

_ADDERS_A_STAGE = 2


def _added(m: Module, name: str, terms: Sequence[Value]) -> Value:
    """The sum of one term or two, as an adder of its own: synthesis makes wider sums dearer."""
    if len(terms) == 1:
        return terms[0]
    return wire(m, name, add_or_subtract(Cat(terms[0], 0), terms[1], 0))


class FusedBlock:
    """The dense 2^k by 2^k product of k butterfly stages, less what its signs make redundant.

    Result o and its neighbour use the same odd powers of a root, with opposite signs, and likewise
    for each higher bit of o. So the ports whose lowest set bit is c share one small matrix, and
    butterflies without twiddles join those: after the matrices on wide sums in the forward
    direction, and before them in the inverse. For k = 3 that is 22 products in place of 64.
    """

    def __init__(self, fusion: int, reducer: Barrett) -> None:
        self.fusion, self.width, self.radix = fusion, reducer.width, 1 << fusion
        self.reducer, self._product = reducer, Product(self.width, 2 * self.width)
        #: The (result port, operand port) of each twiddle.
        self.entries = [
            (result, operand)
            for result in range(self.radix)
            for operand in range(self.radix)
            if result & -result == operand & -operand
        ]
        self._sum_stages = fusion // 2
        #: The cycles from the operands to where the twiddles are needed, and to the results.
        self.twiddle_delay = fusion
        self._join_delay = fusion + self._product.latency + self._sum_stages
        narrowing = max(fusion - reducer.headroom, 1)
        self.latency = self._join_delay + fusion + narrowing + reducer.reduction_latency

    def _pairs(self, bit: int) -> list[tuple[int, int]]:
        return [(port, port | 1 << bit) for port in range(0, self.radix, 2 << bit)]

    def build(
        self, m: Module, core: Any, words: Sequence[Value], twiddles: Sequence[Value], active: Value
    ) -> list[Value]:
        """`active` has a bit for each stage that is not skipped. `core` has `inverse` and the
        modulus's settings."""
        sums = self._multiply(m, self._split(m, core, list(words), active), twiddles)
        later = register(m, "active", active, cycles=self._join_delay - 1)
        results = []
        for port, total in enumerate(self._join(m, core, sums, later)):
            m.submodules[f"reducer{port}"] = unit = Module()
            results.append(self.reducer.reduce(unit, core, self._narrow(unit, total, core.modulus)))
        return results

    def _split(self, m: Module, core: Any, words: list[Value], active: Value) -> list[Value]:
        for bit in range(self.fusion):
            is_on = register(m, f"split{bit}_on", active[bit], cycles=bit) & core.inverse
            for low, high in self._pairs(bit):
                a, b, name = words[low], words[high], f"split{bit}_{low}"
                words[low] = Mux(is_on, add_mod(m, name, a, b, core.modulus), a)
                words[high] = Mux(is_on, subtract_mod(m, name, a, b, core.modulus), b)
            words = [register(m, f"split{bit}_word{port}", x) for port, x in enumerate(words)]
        return words

    def _multiply(self, m: Module, words: list[Value], twiddles: Sequence[Value]) -> list[Value]:
        rows: list[list[Value]] = [[] for _ in words]
        for (result, operand), twiddle in zip(self.entries, twiddles, strict=True):
            name = f"product{result}_{operand}"
            rows[result].append(self._product.build(m, name, words[operand], twiddle))
        for stage in range(self._sum_stages):
            for port, terms in enumerate(rows):
                name = f"sum{stage}_{port}"
                terms = [register(m, name, x, cycles=stage > 0) for x in terms]
                for _ in range(_ADDERS_A_STAGE):
                    terms = [_added(m, name, terms[n : n + 2]) for n in range(0, len(terms), 2)]
                rows[port] = terms
        return [terms[0] for terms in rows]

    def _join(self, m: Module, core: Any, sums: list[Value], active: Value) -> list[Value]:
        """Results are signed, and smaller than 2^fusion 2^width times the modulus.

        `active` comes a cycle early, and so do any `sums` of several products.
        """
        size = 2 * self.width + self.fusion + 1
        sums = [Cat(x, Const(0, size))[:size] for x in sums]
        for stage, bit in enumerate(reversed(range(self.fusion))):
            will_join = register(m, f"join{bit}_due", active[bit], cycles=stage) & ~core.inverse
            is_on = register(m, f"join{bit}_on", will_join)
            cycles = int(stage > 0 or self._sum_stages > 0)
            early = sums
            sums = [register(m, f"join{bit}_term{n}", x, cycles=cycles) for n, x in enumerate(sums)]
            for low, high in self._pairs(bit):
                a, b, name = sums[low], sums[high], f"join{bit}_{low}"
                # A register's reset clears this copy, so that each adder takes one LUT a bit.
                gated = Mux(will_join if cycles else is_on, early[low], 0)
                gated = register(m, f"{name}_gated", gated, cycles=cycles)
                sums[low] = wire(m, f"{name}_sum", add_or_subtract(a, Mux(is_on, b, 0), 0))
                sums[high] = wire(m, f"{name}_difference", add_or_subtract(gated, b, is_on))
        return [register(m, f"joined{port}", x) for port, x in enumerate(sums)]

    def _narrow(self, m: Module, total: Value, modulus: Value) -> Value:
        """Bring the sum into the reducer's range, as non-restoring division does."""
        high, spare = total[self.width :], self.reducer.headroom
        steps = range(self.fusion - 1, spare - 1, -1)
        for bit in steps:
            upper = add_or_subtract(high[bit:-1], modulus, ~high[-1])
            high = wire(m, f"nearer{bit}", Cat(high[:bit], upper))
            high = register(m, f"high{bit}", high, cycles=bit > spare)
        upper = add_or_subtract(high[spare:-1], Mux(high[-1], modulus, 0), 0)
        low = register(m, "total_low", total[: self.width], cycles=max(len(steps), 1))
        return Cat(low, register(m, "total_high", Cat(high[:spare], upper)))
