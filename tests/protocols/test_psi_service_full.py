"""The two-party commands at full size, and killed at random."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from fhe_accel.protocols.psi import service

pytestmark = [pytest.mark.full, pytest.mark.large]
PSI = [sys.executable, "-m", "fhe_accel", "psi"]


def write(path, numbers):
    with path.open("w") as file:
        file.writelines(f"{number}\n" for number in numbers)
    return path


def start(*arguments, **options):
    return subprocess.Popen([*PSI, *map(str, arguments)], text=True, **options)


def usage(process):
    """Its CPU seconds and peak bytes, once it has ended."""
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss


@contextmanager
def serving(*arguments):
    process = start("serve", *arguments, "--port", 0, stderr=subprocess.PIPE)
    try:
        yield process, next(line for line in process.stderr if "Listening" in line).split()[-1]
    finally:
        if process.returncode is None:
            process.terminate()
            process.communicate()


def whole_run(folder, sender_size, receiver_size):
    """Measured over TLS, on one thread a side. CPU time stands for time on a quiet machine."""
    folder.mkdir()
    first = sender_size - receiver_size // 2
    theirs = write(folder / "sender.txt", range(sender_size))
    mine = write(folder / "receiver.txt", range(first, first + receiver_size))
    tls = folder / "cert.pem", folder / "key.pem"
    options = ["-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=sender", "-out", tls[0]]
    options += ["-keyout", tls[1], "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", *options], check=True)
    sizes = "--query-size", receiver_size, "--threads", 1
    figures = {"prepare": usage(start("prepare", theirs, "-o", folder / "db", *sizes))}
    with serving(folder / "db", "--cert", tls[0], "--key", tls[1], "--threads", 1) as (server, at):
        outputs = "-o", folder / "out.txt", "--report", folder / "report.json", "--threads", 1
        figures["query"] = usage(start("query", mine, "--connect", at, "--ca", tls[0], *outputs))
        os.kill(server.pid, signal.SIGTERM)
        figures["serve"] = usage(server)
        server.stderr.close()
    assert list(map(int, (folder / "out.txt").read_text().split())) == [*range(first, sender_size)]
    report = json.loads((folder / "report.json").read_text())
    plan = service.plan(sender_size, receiver_size, cores=1)
    print(sender_size, figures, report, plan)
    return figures, report, plan


def test_sixteen_million_items_against_sixteen_thousand(tmp_path):
    figures, _, _ = whole_run(tmp_path / "run", 2**24, 2**14)
    assert max(peak for _, peak in figures.values()) < 4e9


def test_time_grows_with_the_set_as_the_plan_says(tmp_path):
    seconds = []
    for size in (2**20, 10 * 2**20):
        figures, report, plan = whole_run(tmp_path / str(size), size, 2**14)
        seconds.append(sum(used for used, _ in figures.values()))
        planned = plan.prepare_seconds + plan.sender_seconds + plan.receiver_seconds
        assert planned == pytest.approx(seconds[-1], rel=0.25)
        assert plan.bytes_to_sender == pytest.approx(report["bytes_to_sender"], rel=0.05)
        assert plan.bytes_to_receiver == pytest.approx(report["bytes_to_receiver"], rel=0.05)
    assert seconds[1] <= 12 * seconds[0]


def test_the_servers_memory_stays_flat(tmp_path):
    service.prepare(write(tmp_path / "ids.txt", range(1000)), tmp_path / "db", query_size=32)
    with serving(tmp_path / "db") as (server, address):
        pages = []
        for number in range(200):
            with service.Client(address) as client:
                assert client.intersect([number, -1]).positions == [0]
            pages.append(int(Path(f"/proc/{server.pid}/statm").read_text().split()[1]))
    assert max(pages[150:]) < 1.05 * max(pages[:50])


@pytest.mark.parametrize("work", ["prepare", "update"])
def test_killed_at_twenty_random_points(work, tmp_path):
    """Each kill comes a few writes after a restart, so that all twenty land inside the work."""
    folder, generator = tmp_path / "db", random.Random(work)
    sizes = {"partitions": 48, "query_size": 64, "capacity": 4000}
    old = service.prepare(write(tmp_path / "old.txt", range(1000)), folder, **sizes)._manifest()
    source = write(tmp_path / "new.txt", range(900, 2500))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in sizes.items()]
    arguments = [source, "-o", folder, *options] if work == "prepare" else [folder, "--add", source]

    def files():
        return sum(len(names) for _, _, names in os.walk(tmp_path / "db.partial"))

    for _ in range(20):
        target = files() + generator.randint(1, 5)
        with start(work, *arguments) as process:
            while files() < target and process.poll() is None:
                time.sleep(0.001)
            time.sleep(generator.random() / 200)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert service.Database.open(folder)._manifest() == old
    with service.Server(folder) as server:
        for expected in ([0, 950], [950, 2499] if work == "prepare" else [0, 950, 2499]):
            with service.Client(server.address) as client:
                asked = [0, 950, 2499, 2500]
                assert [asked[place] for place in client.intersect(asked).positions] == expected
            if 2499 not in expected:
                assert start(work, *arguments).wait() == 0
    assert service.Database.open(folder).items == (1600 if work == "prepare" else 2500)
