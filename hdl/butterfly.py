"""One pipeline for both directions of the NTT."""

from typing import Any

from amaranth import Module, Mux, Value

from .arithmetic import add_mod, subtract_mod
from .barrett import Barrett
from .pipeline import register


class Butterfly:
    """Forward: (a + w b, a - w b). Inverse: ((a + b) / 2, w (b - a) / 2).

    Halving in every inverse stage supplies the factor 1/N without another pass.
    """

    def __init__(self, multiplier: Barrett) -> None:
        self.multiplier = multiplier
        self.latency = multiplier.latency + 2

    def build(self, m: Module, core: Any, a: Value, b: Value, w: Value) -> tuple[Value, Value]:
        """Both results, `latency` cycles later. `core` has `inverse` and the modulus's settings."""
        q, inverse = core.modulus, core.inverse
        upper = Mux(inverse, add_mod(m, "before", a, b, q), a)
        lower = Mux(inverse, subtract_mod(m, "before", b, a, q), b)
        upper = register(m, "upper", upper, cycles=self.multiplier.latency + 1)
        lower = self.multiplier.build(m, core, register(m, "lower", lower), register(m, "w", w))

        def half(x: Value) -> Value:
            return (x + Mux(x[0], q, 0))[1:]

        first = Mux(inverse, half(upper), add_mod(m, "after", upper, lower, q))
        second = Mux(inverse, half(lower), subtract_mod(m, "after", upper, lower, q))
        return register(m, "first", first), register(m, "second", second)
