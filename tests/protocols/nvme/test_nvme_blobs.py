"""The middleware, and what survives crashes, full disks, damage and rivals."""

import asyncio
import errno
import hashlib
import json
import multiprocessing
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nvme_support import WAYS, Host, damage, toy_keys

import fhe_accel as fa
from fhe_accel.container import Reader, Writer
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import BlobStore, Kind, Status

CLUSTER = 1 << 16
# Forked children start in milliseconds, and use nothing that another thread could hold.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(params=WAYS)
def path(request, tmp_path):
    BlobStore.format(tmp_path / "drive", 1 << 21, metadata=request.param)
    return tmp_path / "drive"


def content(seed, size):
    return random.Random(seed).randbytes(size)


def put(store, name, data):
    with store.together():
        blob = store.named(name)
        store.write(blob.identifier if blob else store.create(name=name), data)


def contents(path):
    with BlobStore(path) as store:
        return {blob.name: store.read(blob.identifier) for blob in store}


def test_blobs_come_back_from_memory_and_files(path, tmp_path):
    sizes = [0, 1, 4096, CLUSTER, CLUSTER + 1, 5 * CLUSTER + 77]
    with BlobStore(path) as store:
        free = store.free_bytes
        for size in sizes:
            (tmp_path / "in").write_bytes(content(size, size))
            store.write_file(store.create(name=str(size)), tmp_path / "in")
        array = store.create(attributes=b"mine")
        store.write(array, np.arange(12, dtype="<u2").reshape(3, 4).T)
    with BlobStore(path) as store:
        assert store[array].attributes == b"mine"
        assert store.read(array) == struct.pack("<12H", 0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11)
        for size in sizes:
            store.read_file(store.named(str(size)).identifier, tmp_path / "out")
            assert (tmp_path / "out").read_bytes() == content(size, size)
        with pytest.raises(fa.InputError, match="overwrite the drive"):
            store.read_file(array, path)
        for blob in store:
            store.delete(blob.identifier)
        assert store.free_bytes == free
        assert store.create() > array
        with pytest.raises(fa.InputError, match="no blob"):
            store.read(array)
    with pytest.raises(fa.InputError, match="closed"):
        store.create()


def test_an_image_reads_as_the_manual_describes_it(tmp_path):
    with nvme.Drive.format(tmp_path / "d", 1 << 20, swap=8192, metadata="command") as drive:
        drive.store("x", x := toy_keys().secret.encrypt([5, 6]))
    image = (tmp_path / "d").read_bytes()
    assert struct.unpack_from("<8sHQQH", image) == (b"FHEDRIVE", 1, 256, 2, 64)
    assert image[4064:4096] == hashlib.sha256(image[:4064]).digest()
    table, blocks = image[4096 : 6 * 4096], image[6 * 4096 : -6 * 4096]
    assert image[-6 * 4096 :] == table + image[:4096]
    assert (len(blocks), blocks[:CLUSTER]) == (258 * 4096, blocks[15 * CLUSTER : 16 * CLUSTER])
    directory = Reader(blocks[8 : 8 + struct.unpack_from("<Q", blocks)[0]], "drive directory")
    assert [entry[:4] for entry in directory.field("blobs", list)] == [[1, "x", 40, [[1, 1]]]]
    page, entry = blocks[17 * 4096 : 18 * 4096], table[17 * 72 : 18 * 72]
    assert page == x.coefficients()[1].tobytes().ljust(4096, b"\0")
    fields = b"FHESCMD", 1, 3, 0, (1 << 23) + 1, 20, 0, 4, 256, 8, 2, 2, 8, 1
    metadata = struct.pack("<7sBBBxxIQQII5B7x", *fields) + bytes.fromhex(x.key.identity)
    metadata += struct.pack("<I", zlib.crc32(metadata))
    assert entry == struct.pack("<I", zlib.crc32(page + metadata, 17)) + b"\xa5" * 4 + metadata


def test_a_blob_fills_scattered_clusters(path):
    with BlobStore(path) as store:
        for number in range(30):
            put(store, str(number), content(number, 100))
        for number in range(0, 30, 2):
            store.delete(store.named(str(number)).identifier)
        put(store, "wide", content(99, 15 * CLUSTER))
        assert len(store.named("wide").extents) == 15
    odd = {str(number): content(number, 100) for number in range(1, 30, 2)}
    assert contents(path) == odd | {"wide": content(99, 15 * CLUSTER)}


def test_each_cluster_has_its_metadata_half_the_address_space_up(tmp_path):
    BlobStore.format(tmp_path / "drive", 1 << 21)
    keys = toy_keys(dimension=9).public
    with BlobStore(tmp_path / "drive") as store:
        blob = store.create(nvme.Metadata(Kind.KEY, 5, 1, nvme.key_set(keys)))
        store.write(blob, keys._bootstrapping.keys)
        stored = [store.driver.read(16 * c + 512) for c in store[blob].clusters()]
    found = [nvme.Metadata.from_bytes(page) for page in stored]
    assert [(m.kind, m.key, m.offset) for m in found] == [(2, 5, j * CLUSTER) for j in range(3)]


def test_blobs_of_samples_compute_on_write_and_on_read(path):
    with BlobStore(path) as store:
        host = Host(store.driver, toy_keys(), lba=400).prepare_products()
        x, y = (store.create(host.metadata(*place)) for place in ((3, 2), (4, 3)))
        store.write(x, host.encrypt(3))
        store.write(y, host.encrypt(-1))
        assert host.decrypt(store.read(y)) == -3
        assert host.decrypt(store.read(x)) == -9  # The read of y put its product into r3.
        assert host.decrypt(store.read(x, bypass=True)) == 3
        with pytest.raises(fa.InputError, match="r2 has 20 bytes, not 21"):
            store.write(x, bytes(21))


def test_calls_run_in_the_background_in_order_on_the_callers_backend(path):
    with BlobStore(path) as store:
        blob, calls = store.submit(store.create, name="a").result(), []
        with store._lock, fa.use_backend("reference"):
            futures = [store.submit(store.write, blob, b"%d" % i) for i in range(3)]
            backend = store.submit(lambda: fa.kernels.active_backend().name)
            for future in futures:
                future.add_done_callback(calls.append)
            assert not calls

        async def read(identifier):
            return await asyncio.wrap_future(store.submit(store.read, identifier))

        assert (asyncio.run(read(blob)), calls, backend.result()) == (b"2", futures, "reference")
        with pytest.raises(fa.InputError, match="no blob 9"):
            asyncio.run(read(9))
        with store.together(), pytest.raises(fa.InputError, match="inside together"):
            store.submit(store.read, blob)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: put(store, str(n), content(n, 5000)), range(8)))
        store.submit(store.write, blob, b"last")
    assert contents(path) == {"a": b"last"} | {str(n): content(n, 5000) for n in range(8)}


def test_a_group_of_changes_is_all_or_nothing(path):
    with BlobStore(path) as store:
        put(store, "a", b"old")
        with suppress(KeyError), store.together():
            put(store, "a", b"new")
            put(store, "b", b"new")
            raise KeyError
        with store.together():
            put(store, "c", b"outer")
            with suppress(KeyError), store.together():
                store.delete(store.named("c").identifier)
                put(store, "d", b"inner")
                raise KeyError
    assert contents(path) == {"a": b"old", "c": b"outer"}


def change(number):
    """Step `number` of the write workload: a name, and its data or None to delete it."""
    generator = random.Random(number)
    size = generator.choice([1, 5000, CLUSTER, 3 * CLUSTER + 9])
    return f"blob{generator.randrange(5)}", None if number % 7 == 6 else content(number, size)


def workload(path, first, pipe):
    with BlobStore(path) as store:
        os.write(pipe, b"!")
        for number in range(first, first + 100_000):
            name, data = change(number)
            if data is not None:
                put(store, name, data)
            elif blob := store.named(name):
                store.delete(blob.identifier)
            os.write(pipe, b".")


def applied(state, number):
    name, data = change(number)
    return {key: value for key, value in (state | {name: data}).items() if value is not None}


def test_every_acknowledged_blob_survives_100_kills(path):
    delays, state, number = random.Random(1), {}, 0
    for _ in range(100):
        reading, writing = os.pipe()
        child = multiprocessing.get_context("fork").Process(
            target=workload, args=(path, number, writing)
        )
        child.start()
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            assert pipe.read(1) == b"!"
            time.sleep(delays.uniform(0, 0.03))
            os.kill(child.pid, signal.SIGKILL)
            child.join()
            acknowledged = len(pipe.read())
        assert child.exitcode == -signal.SIGKILL
        for done in range(number, number + acknowledged):
            state = applied(state, done)
        number += acknowledged
        found = contents(path)
        assert found in (state, applied(state, number))
        state, number = found, number + 1
    assert number > 110


class Crash(BaseException):
    pass


def test_two_torn_writes_in_a_row_at_any_point_lose_nothing(path, monkeypatch):
    """Where random kills may miss a place, this stops halfway through each write in turn."""
    real = os.pwrite

    def crashes(point, data):
        count = iter(range(point))

        def torn(file, piece, offset):
            if next(count, None) is None:
                real(file, piece[: min(len(piece) // 2, 100)], offset)
                raise Crash
            return real(file, piece, offset)

        with monkeypatch.context() as patch, suppress(Crash), BlobStore(path) as store:
            patch.setattr(os, "pwrite", torn)
            put(store, "a", data)
            return False
        return True

    assert not crashes(99, b"start")
    for first in range(10):
        for second in range(13):
            old = b"%d %d" % (first, second)
            assert not crashes(99, old)
            assert crashes(first, b"first") == (first < 9)
            now = contents(path)["a"]
            assert now in (old, b"first")
            allowed = (now, b"second") if crashes(second, b"second") else (b"second",)
            assert contents(path)["a"] in allowed


def test_a_full_drive_refuses_and_recovers(path):
    with BlobStore(path) as store:
        put(store, "a", content(1, 20 * CLUSTER))
        with pytest.raises(nvme.DriveError, match="drive is full") as caught:
            put(store, "a", content(2, 11 * CLUSTER))
        assert caught.value.status == Status.CAPACITY_EXCEEDED
        with pytest.raises(nvme.DriveError, match="directory is full"):
            store.create(attributes=bytes(CLUSTER))
        with pytest.raises(nvme.DriveError, match="drive is full"):
            store.write_file(store.named("a").identifier, "/dev/zero")
        put(store, "b", content(3, 10 * CLUSTER))
    assert contents(path) == {"a": content(1, 20 * CLUSTER), "b": content(3, 10 * CLUSTER)}


def under_a_quota(path):
    with BlobStore(path) as store:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6 * CLUSTER, limits[1]))
        with pytest.raises(nvme.DriveError, match="CAPACITY_EXCEEDED"):
            put(store, "a", content(2, 9 * CLUSTER))
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        put(store, "b", b"fits")


def test_a_full_disk_refuses_and_loses_nothing(path, monkeypatch):
    with BlobStore(path) as store:
        put(store, "a", b"old")
    child = multiprocessing.get_context("fork").Process(target=under_a_quota, args=(path,))
    child.start()
    child.join()
    assert (child.exitcode, contents(path)) == (0, {"a": b"old", "b": b"fits"})

    real = os.pwrite
    for point in range(9):
        count = iter(range(point))

        def full(*arguments, count=count):
            if next(count, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with BlobStore(path) as store:
            with monkeypatch.context() as patch:
                patch.setattr(os, "pwrite", full)
                with pytest.raises(nvme.DriveError, match="No space left"):
                    put(store, "a", b"new")
            assert (found := store.read(store.named("a").identifier)) in (b"old", b"new")
            put(store, "b", b"after")
        assert contents(path) == {"a": found, "b": b"after"}
        with BlobStore(path) as store:
            put(store, "a", b"old")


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


def test_a_read_only_image_can_be_read(path, monkeypatch):
    with BlobStore(path) as store:
        put(store, "a", b"data")
    real = os.open

    def on_a_read_only_disk(name, flags, *rest):
        if flags & os.O_RDWR:
            raise OSError(errno.EROFS, "Read-only file system")
        return real(name, flags, *rest)

    monkeypatch.setattr(os, "open", on_a_read_only_disk)
    with BlobStore(path) as store:
        with pytest.raises(nvme.DriveError, match="is read-only"):
            put(store, "a", b"other")
        assert (store.read(1), contents(path)) == (b"data", {"a": b"data"})


def test_a_drive_has_one_user_at_a_time(path, tmp_path):
    os.link(path, tmp_path / "alias")
    with BlobStore(path) as store:
        put(store, "a", b"data")
        rival = subprocess.run(
            [sys.executable, "-m", "fhe_accel", "nvme", "delete", tmp_path / "alias", "a"],
            capture_output=True,
            text=True,
        )
        assert (rival.returncode, "in use" in rival.stderr) == (1, True)
        for action in BlobStore, lambda p: BlobStore.format(p, overwrite=True):
            with pytest.raises(nvme.DriveError, match="in use"):
                action(path)
        child = multiprocessing.get_context("fork").Process(target=put, args=(store, "a", b"fork"))
        child.start()
        child.join()
        assert child.exitcode == 1
        bystander = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        bystander.start()
    try:
        assert contents(path) == {"a": b"data"}
    finally:
        bystander.kill()
