"""The middleware's interface, and who may use a drive."""

import asyncio
import errno
import hashlib
import multiprocessing
import os
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from nvme_support import CLUSTER, Host, content, contents, put, toy_keys

import fhe_accel as fa
from fhe_accel.container import Reader
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import BlobStore, Kind

# Forked children start in milliseconds, and use nothing that another thread could hold.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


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
