"""The paper's machine and clock, and the two ways in which a kernel is timed."""

import time
from collections.abc import Callable

import fhe_accel as fa
from fhe_accel.accelerators.fhew import Fhew

PAPER, CLOCK_MHZ = Fhew.paper(), Fhew.paper_clock_mhz


def modelled_microseconds(program: Callable[[], object]) -> float:
    """On the cycle model, which takes placeholders for operands."""
    with fa.use_backend(PAPER._model()) as run:
        program()
    return run.cycles / CLOCK_MHZ


def measured_microseconds(program: Callable[[], object]) -> float:
    """CPU time on one thread of the native backend, the best of five."""
    times = []
    with fa.use_backend("native", threads=1):
        for _ in range(5):
            started = time.process_time()
            program()
            times.append(time.process_time() - started)
    return min(times) * 1e6
