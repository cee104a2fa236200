"""Damaged and forged images: what is lost, and what is mended."""

import hashlib
import json
import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nvme_support import CLUSTER, content, damage, put, toy_keys

import fhe_accel as fa
from fhe_accel.container import Writer
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import BlobStore


def test_any_damaged_page_costs_only_the_blob_that_lies_there(path):
    expected = {"a": content(1, CLUSTER + 5000), "b": content(2, 100)}
    with BlobStore(path) as store:
        put(store, "a", b"an older version")
        for name, data in expected.items():
            put(store, name, data)
    image, errors = path.read_bytes(), 0
    used = [at for at in range(0, len(image), 4096) if any(image[at : at + 4096])]
    for at in used:
        page = image[at : at + 4096]
        for place, spoilt in (
            (at + at // 4096 * 37 % 99, None),
            (at, bytes(4096)),
            (at, b"?" * 4096),
        ):
            damage(path, place, spoilt)
            with BlobStore(path) as store:
                for name, data in expected.items():
                    if page[:100] in data:
                        errors += 1
                        with pytest.raises(nvme.DriveError, match="UNRECOVERED_READ_ERROR"):
                            store.read(store.named(name).identifier)
                    else:
                        assert store.read(store.named(name).identifier) == data
            damage(path, at, page)
    assert errors == 3 * (18 + 1) <= 3 * (len(used) - 6)  # The six are the two copies.


def test_either_copy_of_the_directory_mends_the_other(path):
    with BlobStore(path) as store:
        put(store, "a", b"data")
        start = store.driver._controller.bridge.ssd.geometry.data_offset
    for copy in 0, 1, 0:
        damage(path, start + copy * 31 * CLUSTER + 50)
        with BlobStore(path) as store:
            assert (store.repair(), store.repair(), store.read(1)) == (True, False, b"data")
    for copy in 0, 1:
        damage(path, start + copy * 31 * CLUSTER + 50)
    with pytest.raises(fa.FormatError, match="Neither copy"):
        BlobStore(path)


def test_a_blob_overwritten_beneath_the_store_is_an_error_and_spoils_no_file(path, tmp_path):
    (tmp_path / "out").write_text("kept")
    with BlobStore(path) as store:
        put(store, "a", b"data")
        store.driver.write(16 * next(store[1].clusters()), b"else")
        with pytest.raises(nvme.DriveError, match="'a' is damaged"):
            store.read_file(1, tmp_path / "out")
    assert (tmp_path / "out").read_text() == "kept"


def test_other_files_are_not_drives_and_are_left_alone(path, tmp_path):
    image = path.read_bytes()
    lying = image[:10] + struct.pack("<Q", 1 << 30) + image[18:4064]
    for spoilt, cause in [
        (b"", "not a drive"),
        (b"a,b\n" * 2000, "not a drive"),
        (image[:-4096], "should have"),
        (image[:8] + b"\x02" + image[9:-1], "drive format 2"),
        (lying + hashlib.sha256(lying).digest(), "should have"),
    ]:
        path.write_bytes(spoilt)
        with pytest.raises(fa.FormatError, match=cause):
            BlobStore(path)
        with pytest.raises(fa.InputError, match="exists"):
            BlobStore.format(path)
        assert path.read_bytes() == spoilt
    for missing, cause in (tmp_path, "not a file"), (tmp_path / "none", "No such file"):
        with pytest.raises(fa.InputError, match=cause):
            BlobStore(missing)
    assert list(tmp_path.iterdir()) == [path]


ODD = st.sampled_from([-1, 0, 1, 2, 31, 1 << 70, 1.5, None, True, "", "AAAA", "\ud800", [], {}])
ODD = ODD | st.lists(st.lists(ODD, min_size=2, max_size=2), max_size=2)


def test_a_forged_directory_is_refused_or_harmless(tmp_path):
    with nvme.Drive.format(path := tmp_path / "drive", 1 << 21) as drive:
        drive.store("x", toy_keys().secret.encrypt(5))
        drive.store("y", b"data")
        good = json.dumps([blob.fields() for blob in drive.blobs])

    @settings(max_examples=120)
    @given(st.integers(0, 1), st.integers(0, 6), ODD)
    def survives(row, column, value):
        blobs = json.loads(good)
        blobs[row][column] = value
        body = Writer("drive directory", next=3, blobs=blobs).to_bytes()
        with nvme.Driver(path) as driver:
            for lba in 0, 31 * 16:
                driver.write(lba, struct.pack("<Q", len(body)) + body)
        with suppress(fa.Error), nvme.Drive(path) as drive:
            assert len(drive.items()) <= 2
            assert drive.load("y") == b"data"
            x = drive.load("x")
            assert isinstance(x, bytes) or toy_keys().secret.decrypt(x) == 5

    survives()


def test_repair_restores_any_page_of_the_headers_and_checksums(path):
    with BlobStore(path) as store:
        put(store, "a", content(1, CLUSTER + 5000))
        size = store.driver._ssd.geometry.data_offset
    image = path.read_bytes()
    for at in 0, 4096, len(image) - size, len(image) - 4096:
        for place, spoilt in (at + 20, None), (at, bytes(4096)), (at, b"?" * 4096):
            damage(path, place, spoilt)
            with BlobStore(path) as store:
                assert (store.repair(), store.repair()) == (True, False)
            assert path.read_bytes() == image


def test_repair_does_not_pass_off_damaged_data_as_whole(path):
    with BlobStore(path) as store:
        put(store, "a", b"data")
        block, ssd = 16 * next(store[1].clusters()), store.driver._ssd
    for place in ssd._offsets(block)[:2]:
        damage(path, place)
    with BlobStore(path) as store:
        assert not store.repair()
        with pytest.raises(nvme.DriveError, match="UNRECOVERED_READ_ERROR"):
            store.read(1)
