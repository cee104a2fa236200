import hashlib
import json
import os
import struct
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import given, settings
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
            b'{"kind":"k","fields":{},"sections":[["x",1]]}',
            b'{"kind":"k","fields":{},"sections":[["x",1],["x",1]]}',
        ]
    )
)
def test_a_malformed_header_with_a_right_checksum_is_refused(header):
    with pytest.raises(fa.FormatError, match="malformed"):
        Reader(sealed(header, b"ab"), "k")


NUMBERS = st.integers(-2, 9) | st.sampled_from([2**31, 2**63, 2**64, 10**30])
VALUES = st.recursive(
    NUMBERS | st.floats() | st.booleans() | st.none() | st.sampled_from(["", "x", "k"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner),
    max_leaves=5,
)


@settings(max_examples=300)
@given(
    value=st.lists(NUMBERS, max_size=3) | VALUES,
    size=st.sampled_from([0, 5]),
    change=st.just({}) | st.dictionaries(st.sampled_from(["kind", "fields", "sections"]), VALUES),
)
def test_any_header_with_a_right_checksum_is_read_or_refused(value, size, change):
    header = {"kind": "k", "fields": {"x": value}, "sections": [["x", size]]} | change
    with suppress(fa.FormatError):
        reader = Reader(sealed(json.dumps(header).encode(), bytes(size)), "k")
        with suppress(fa.FormatError):
            assert 0 <= reader.integer("x", 0, 5) <= 5
        batch = reader.integers("x")
        assert reader.get_residues("x", [17], batch, 1).shape == (*batch, 1, 1)


@pytest.mark.parametrize("batch", [(0, 2**64), (0, 2**40, 2**40), (0,) * 70])
def test_an_empty_section_cannot_claim_any_shape(batch):
    with pytest.raises(fa.FormatError, match="no array can have"):
        Reader(Writer("k").put_bytes("x", b"").to_bytes(), "k").get_residues("x", [17], batch, 1)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"", "not in fhe_accel's format"),
        (sample(), "should have 116"),
        (struct.pack("<8sHIQ", b"FHEACCEL", 1, 2**25, 2**36 - 2**25 - 54), "header is too large"),
        (struct.pack("<8sHIQ", b"FHEACCEL", 1, 0, 2**36 - 54), "the limit is"),
    ],
    ids=range(4),
)
def test_a_huge_file_is_refused_unread(start, cause, tmp_path, monkeypatch):
    (path := tmp_path / "sparse").write_bytes(start)
    os.truncate(path, 2**36)
    monkeypatch.setattr(files, "read_up_to", lambda *_: pytest.fail("It was read."))
    with pytest.raises(fa.FormatError, match=cause):
        Reader.load(path, "thing")
    path.unlink()


@pytest.mark.parametrize("extra", [b"", b"x"])
def test_a_pipe_is_read_to_the_end_that_it_declares(extra):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as file:
        file.write(sample() + extra)
    with os.fdopen(reading), pytest.raises(fa.FormatError) if extra else nullcontext():
        assert Reader.load(f"/dev/fd/{reading}", "thing").field("size", int) == 3


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "key"
    files.write_bytes(path, b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fa.InputError, match="No space left"):
        files.write_bytes(path, b"new")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("key", b"old")]
