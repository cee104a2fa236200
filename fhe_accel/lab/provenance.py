"""What a cited figure needs beside it."""

import importlib.metadata
from functools import cache


@cache
def tool_versions() -> str:
    return ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("fhe-accel", "amaranth", "pyosys")
    )
