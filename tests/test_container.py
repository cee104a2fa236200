import hashlib
import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fhe_accel as fa
from fhe_accel import files
from fhe_accel.container import Reader, Writer


def sample():
    values = np.array([[1, 2, 16]], np.uint32)
    return Writer("thing", size=3).put_residues("x", [17], values).to_bytes()


def sealed(header, payload=b"", version=1):
    body = struct.pack("<8sHIQ", b"FHEACCEL", version, len(header), len(payload)) + header + payload
    return body + hashlib.sha256(body).digest()


def test_the_layout_is_the_documented_one():
    header = b'{"kind":"thing","fields":{"size":3},"sections":[["x",5]]}'
    assert sample() == sealed(header, (1 | 2 << 5 | 16 << 10).to_bytes(5, "little"))


@pytest.mark.parametrize("bits", range(1, 65))
def test_residues_of_every_width_are_a_little_endian_bit_stream(bits):
    numbers = [(2**bits - 1), *(pow(3, 50 + i, 2**bits) for i in range(10))]
    content = Writer("k").put_residues("x", [2**bits], np.array([numbers], np.uint64)).to_bytes()
    reader = Reader(content, "k")
    stream = int.from_bytes(reader.get_bytes("x"), "little")
    assert stream == sum(number << (bits * i) for i, number in enumerate(numbers))
    assert reader.get_residues("x", [2**bits], (), 11).tolist() == [numbers]


def test_every_cut_and_every_flipped_bit_is_refused():
    content = sample()
    damaged = [content[:size] for size in range(len(content))] + [content + b"\0"]
    for bit in range(8 * len(content)):
        damaged.append((int.from_bytes(content) ^ 1 << bit).to_bytes(len(content)))
    for candidate in damaged:
        with pytest.raises(fa.FormatError):
            Reader(candidate, "thing")


def test_another_kind_or_version_is_named():
    with pytest.raises(fa.FormatError, match="holds a thing, where a key is needed"):
        Reader(sample(), "key")
    with pytest.raises(fa.FormatError, match="format version 2"):
        Reader(sealed(b"{}", version=2), "thing")


def test_sizes_and_ranges_are_checked_before_use():
    reader = Reader(sample(), "thing")
    with pytest.raises(fa.FormatError, match="should have"):
        reader.get_residues("x", [17], (2**40,), 2**20)
    too_large = Writer("thing").put_residues("x", [32], np.array([[31]])).to_bytes()
    with pytest.raises(fa.FormatError, match="not below its modulus"):
        Reader(too_large, "thing").get_residues("x", [17], (), 1)


@given(
    st.sampled_from(
        [
            b"[]",
            b"{",
            b"null",
            b"[" * 10**5,
            b'{"kind":"k","fields":1,"sections":[]}',
            b'{"kind":"k","fields":{},"sections":[["x",9]]}',
            b'{"kind":"k","fields":{},"sections":[["x",-1]]}',
            b'{"kind":"k","fields":{},"sections":[["x","1"]]}',
        ]
    )
)
def test_a_malformed_header_with_a_right_checksum_is_refused(header):
    with pytest.raises(fa.FormatError, match="malformed"):
        Reader(sealed(header, b"ab"), "k")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "key"
    files.write_bytes(path, b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fa.InputError, match="No space left"):
        files.write_bytes(path, b"new")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("key", b"old")]
