"""Windowing: which powers the receiver sends, and how the sender multiplies out the rest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """Reaches the exponents 1 to `top` from those that have one non-zero digit in `base`."""

    top: int
    base: int

    @classmethod
    def of_depth(cls, top: int, depth: int) -> "Window":
        """The smallest base that needs at most `depth` products in a row."""
        base = max(2, int((top + 1) ** (0.5**depth)))
        while base ** (2**depth) <= top:
            base += 1
        return cls(top, base)

    def _terms(self, exponent: int) -> list[int]:
        terms, weight = [], 1
        while weight <= exponent:
            if digit := exponent // weight % self.base:
                terms.append(digit * weight)
            weight *= self.base
        return terms

    @property
    def sources(self) -> list[int]:
        sources: list[int] = []
        weight = 1
        while weight <= self.top:
            sources += range(weight, min(weight * self.base, self.top + 1), weight)
            weight *= self.base
        return sources

    @property
    def rounds(self) -> list[list[tuple[int, int]]]:
        """For each depth, the pairs of exponents whose products it makes from earlier ones."""
        rounds: dict[int, list[tuple[int, int]]] = {}
        for exponent in range(1, self.top + 1):
            terms = self._terms(exponent)
            if depth := (len(terms) - 1).bit_length():
                low = sum(terms[: len(terms) // 2])
                rounds.setdefault(depth, []).append((low, exponent - low))
        return [rounds[depth] for depth in sorted(rounds)]
