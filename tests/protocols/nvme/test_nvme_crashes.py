"""What survives kills, torn writes and full disks."""

import errno
import multiprocessing
import os
import random
import resource
import signal
import time
from contextlib import suppress

import pytest
from nvme_support import CLUSTER, content, contents, put

from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import BlobStore, Status

# Forked children start in milliseconds, and use nothing that another thread could hold.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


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
