"""What several test files share."""

import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

import fhe_accel as fa
from fhe_accel.bits import byte_rows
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


def point_rows(values, per_row=2):
    """Elements of GF(2^163), or scalars, as the curve kernels take them."""
    return byte_rows((value.to_bytes(21, "little") for value in values), 21 * per_row)


#: b and the generator, as `openssl ecparam -param_enc explicit` prints them.
CURVES = {
    "B-163": (
        0x020A601907B8C953CA1481EB10512F78744A3205FD,
        0x03F0EBA16286A2D57EA0991168D4994637E8343E36,
        0x00D51FBC6C71A0094FA2CDD545B11C5C0C797324F1,
    ),
    "K-163": (
        1,
        0x02FE13C0537BBC11ACAA07D793DE4E6D5E5C94EEE8,
        0x0289070FB05D38FF58321F2E800536D538CCDAA3D9,
    ),
}


def nist_key_pairs(curve):
    """b, the generator, and FIPS 186-3's ten private keys with their public points."""
    path = files("cryptography_vectors") / "asymmetric/ECDSA/FIPS_186-3/KeyPair.rsp"
    section = path.read_text().split(f"[{curve}]")[1]
    numbers = [int(text, 16) for text in re.findall(r"(?:d|Qx|Qy) = (\w+)", section)[:30]]
    points = [number for place, number in enumerate(numbers) if place % 3]
    b, *generator = CURVES[curve]
    return b, point_rows(generator), point_rows(numbers[::3], 1), point_rows(points)
