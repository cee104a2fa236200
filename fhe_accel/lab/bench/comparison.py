"""One row of the benchmark."""

import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from ...errors import Error


def require_right(correct: bool, who: str) -> None:
    if not correct:
        raise Error(f"{who} gave a wrong result, so its time means nothing.")


def best_time(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


@dataclass(kw_only=True)
class Comparison:
    """Seconds for each round. The two sides take turns, so that they meet the same load."""

    work: str
    peer: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    #: How to install the peer, if it is missing.
    missing: str | None = None
    our_figures: dict[str, float] = field(default_factory=dict)
    their_figures: dict[str, float] = field(default_factory=dict)

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=False)]

    def as_dict(self) -> dict[str, Any]:
        return {**asdict(self), "ratio": statistics.median(self.ratios) if self.ratios else None}

    def lines(self) -> list[str]:
        def side(name: str, times: list[float], figures: dict[str, float]) -> str:
            extras = "".join(f", {label} {value:.4g}" for label, value in figures.items())
            return f"  {name:<18}{_duration(statistics.median(times))}{extras}"

        lines = [self.work, side("fhe_accel", self.ours, self.our_figures)]
        if self.missing:
            return [*lines, f"  {self.peer:<18}missing: {self.missing}"]
        spread = f"{min(self.ratios):.3g} to {max(self.ratios):.3g}"
        ratio = f"  {'ratio':<18}{statistics.median(self.ratios):.3g}x as fast ({spread})"
        return [*lines, side(self.peer, self.theirs, self.their_figures), ratio]
