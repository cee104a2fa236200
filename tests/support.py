"""What several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fhe_accel as fa
from fhe_accel.schemes import bfv

ROOT = Path(__file__).parent.parent
SIMULATORS = ["rtl", "rtl:icarus", "rtl:verilator"]

#: A ring that every simulator handles quickly. It is not secure.
TINY = bfv.Parameters(degree=64, plain_modulus=257, modulus_bits=[30] * 3, allow_insecure=True)


def require(backend):
    """In CI a missing simulator is a failure. Elsewhere its tests are skipped."""
    try:
        with fa.use_backend(backend):
            return backend
    except fa.ToolError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def data_file(name):
    folder = os.environ.get("FHE_ACCEL_TEST_DATA")
    if not folder:
        pytest.skip(f"{name} needs FHE_ACCEL_TEST_DATA to name the folder of public data")
    return Path(folder) / name


def command(*arguments, **options):
    """Run fhe-accel in a process of its own."""
    return subprocess.run(
        [sys.executable, "-m", "fhe_accel", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
