"""A peer in a process of its own, which answers each line with one line of JSON."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...backends.rtl import tools
from ...backends.rtl.cache import cache_folder
from ...errors import ToolError


def installed(variable: str, name: str) -> Path:
    """The program that an environment variable names, or else the one that `nox -s peers` made."""
    return Path(os.environ.get(variable) or cache_folder() / "peers" / name)


def peak_megabytes(process: int | str = "self") -> dict[str, float]:
    """As a figure of a row, if the system tells it."""
    status = Path(f"/proc/{process}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    peaks = [int(line.split()[1]) for line in lines if line.startswith("VmHWM")]
    return {"peak MB": peaks[0] * 1.024e-3} if peaks else {}


def forget_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


class Peer:
    def __init__(self, name: str, process: subprocess.Popen[bytes]) -> None:
        self.name, self._process = name, process

    def read(self) -> Any:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise ToolError(f"The benchmark of {self.name} stopped early.")
        return json.loads(line)

    def ask(self, *request: Any) -> Any:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\n")
        return self.read()

    @property
    def peak(self) -> dict[str, float]:
        return peak_megabytes(self._process.pid)


@contextmanager
def started(name: str, command: Sequence[str | Path]) -> Iterator[Peer]:
    """On one thread."""
    pipe = subprocess.PIPE
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    ) as process:
        try:
            yield Peer(name, process)
            process.communicate(timeout=30)  # So that it removes its files.
        finally:
            tools.stop(process)
