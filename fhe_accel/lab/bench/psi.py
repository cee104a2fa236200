"""The default PSI against Microsoft's APSI. Each side runs in a process of its own."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from ...kernels import active_backend
from .comparison import Comparison, require_right
from .peer import Peer, installed, started

_WORKER = Path(__file__).with_name("psi_worker.py")


def _apsi_command() -> list[str]:
    return [str(installed("FHE_ACCEL_APSI_PYTHON", "apsi/bin/python")), "-I", str(_WORKER), "apsi"]


def _why_apsi_is_missing() -> str | None:
    """Tries it on a tiny set, since it can be installed and still not run."""
    try:
        trial = subprocess.run([*_apsi_command(), "2", "2"], input=b"\n", capture_output=True)
    except OSError:
        trial = None
    if trial is not None and trial.returncode == -signal.SIGILL:
        return "it is installed, but its wheel needs AVX-512, which this CPU lacks"
    if trial is None or trial.returncode:
        return "run `nox -s peers`, or set FHE_ACCEL_APSI_PYTHON to a Python that has apsi"
    return None


def _query(peer: Peer, figures: dict[str, float]) -> float:
    answer = peer.ask()
    require_right(answer["right"], peer.name)
    # APSI's wrapper repeats its earlier output in later messages, so the first query counts.
    figures.setdefault("traffic MB", answer["bytes"] / 1e6)
    figures |= peer.peak
    return float(answer["seconds"])


def online(quick: bool) -> Comparison:
    """A whole query by a new receiver: keys, the OPRF, encryption, evaluation and decryption."""
    exponent = 14 if quick else 20
    sizes = 1 << exponent, 1024
    row = Comparison(
        work=f"PSI, 2^{exponent} x 1024, online",
        peer="APSI 1M-1024-cmp",
        missing=_why_apsi_is_missing(),
    )
    backend = active_backend().name
    sides = [
        ("fhe_accel", [sys.executable, "-P", str(_WORKER), backend], row.ours, row.our_figures)
    ]
    if not row.missing:
        sides.append(("APSI", _apsi_command(), row.theirs, row.their_figures))
    with ExitStack() as stack:
        peers = []
        for name, command, _, figures in sides:
            peers.append(stack.enter_context(started(name, [*command, *map(str, sizes)])))
            figures["offline seconds"] = peers[-1].read()["seconds"]
        for _ in range(2 if quick else 5):
            for peer, (_, _, times, figures) in zip(peers, sides, strict=True):
                times.append(_query(peer, figures))
    if not row.missing:
        offline = row.their_figures["offline seconds"] / row.our_figures["offline seconds"]
        row.our_figures["offline ratio"] = offline
    return row


WORKS = {"psi": online}
