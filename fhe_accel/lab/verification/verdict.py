"""What a verification finds."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...backends.rtl.cocotb import Icarus
from ...backends.rtl.cxxrtl import Cxxrtl
from ...backends.rtl.simulator import Simulator
from ...backends.rtl.unit import Timing


class Finding(NamedTuple):
    cases: int
    results: int
    timing: Timing | None = None
    counterexample: str | None = None


def waves_simulator(simulator: type[Simulator]) -> type[Simulator]:
    """Only Icarus shows undefined values, and CXXRTL needs no other build than its own."""
    return simulator if simulator is Icarus else Cxxrtl


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """True if the core passed. Printing it gives the counterexample, if there is one."""

    core: str
    backend: str
    seed: int
    cases: int
    results: int
    counterexample: str | None = None
    #: Simulated, if the core passed: cycles to the first result, and between items.
    latency: int | None = None
    interval: float | None = None
    waves: Path | None = None

    @property
    def passed(self) -> bool:
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            return (
                f"PASS {self.core} on {self.backend}: {self.results:,} results in {self.cases} "
                "cases "
                f"(seed {self.seed}). Simulated latency {self.latency}, interval {self.interval:g}."
            )
        waves = f"\nWaves: {self.waves}" if self.waves else ""
        return (
            f"FAIL {self.core} on {self.backend} (seed {self.seed}).\n{self.counterexample}{waves}"
        )
