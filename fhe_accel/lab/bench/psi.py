"""The default PSI against Microsoft's APSI. Each side runs in a process of its own."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ...backends.rtl import tools
from ...backends.rtl.cache import cache_folder
from ...errors import ToolError
from .comparison import Comparison, require_right

_WORKER = Path(__file__).with_name("psi_worker.py")


def _apsi_command() -> list[str]:
    python = os.environ.get("FHE_ACCEL_APSI_PYTHON") or cache_folder() / "peers/apsi/bin/python"
    return [str(python), "-I", str(_WORKER), "apsi"]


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


class _Worker:
    def __init__(self, name: str, process: subprocess.Popen[bytes]) -> None:
        self._name, self._process = name, process
        self.figures = {"offline seconds": self._read()["seconds"]}

    def _read(self) -> Any:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise ToolError(f"The benchmark of {self._name} stopped early.")
        return json.loads(line)

    def query(self) -> float:
        assert self._process.stdin is not None
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        answer = self._read()
        require_right(answer["right"], self._name)
        # APSI's wrapper repeats its earlier output in later messages, so the first query counts.
        self.figures.setdefault("traffic MB", answer["bytes"] / 1e6)
        self.figures["peak memory MB"] = answer["peak"] / 1e6
        return float(answer["seconds"])


@contextmanager
def _worker(name: str, command: list[str], sizes: tuple[int, int]) -> Iterator[_Worker]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command, *map(str, sizes)], stdin=pipe, stdout=pipe, start_new_session=True
    ) as process:
        try:
            yield _Worker(name, process)
        finally:
            tools.stop(process)


def online(quick: bool) -> Comparison:
    """A whole query by a new receiver: keys, the OPRF, encryption, evaluation and decryption."""
    exponent = 14 if quick else 20
    sizes = 1 << exponent, 1024
    row = Comparison(
        work=f"PSI, 2^{exponent} x 1024, online",
        peer="APSI 1M-1024-cmp",
        missing=_why_apsi_is_missing(),
    )
    with ExitStack() as stack:
        ours = stack.enter_context(
            _worker("fhe_accel", [sys.executable, "-P", str(_WORKER), "ours"], sizes)
        )
        row.our_figures = ours.figures
        if not row.missing:
            theirs = stack.enter_context(_worker("APSI", _apsi_command(), sizes))
            row.their_figures = theirs.figures
        for _ in range(2 if quick else 5):
            row.ours.append(ours.query())
            if not row.missing:
                row.theirs.append(theirs.query())
    return row


WORKS = {"psi": online}
