import csv
import json
import os
import re
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from fhe_accel.protocols import ppml
from fhe_accel.tables.features import read_features
from fhe_accel.tables.source import ReadOptions

QUICK = "--key-bits", 256, "--allow-insecure", "--seed", 1, "--batch-size", 10, "--epochs", 6
COMMAND = sys.executable, "-m", "fhe_accel", "ppml"


@pytest.fixture(autouse=True)
def parties(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(40, 3)).round(2)
    names = ["=1+1", *(f"c{i}" for i in range(1, 40))]
    rows = [(name, *row, int(row[0] - row[2] > 0)) for name, row in zip(names, x, strict=True)]
    Path("a.csv").write_text("id,age,debt\n" + "".join(f"{n},{a},{b}\n" for n, a, b, *_ in rows))
    Path("b.csv").write_text("label,id,sum\n" + "".join(f"{y},{n},{c}\n" for n, *_, c, y in rows))


@contextmanager
def listening(*arguments):
    """The other party as a process of its own, and its address."""
    command = [*COMMAND, *map(str, arguments), "--listen", "0", "--timeout", "60"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Listening"))
            yield process, re.search(r"127\.0\.0\.1:\d+", line)[0]
        finally:
            process.kill()


def test_training_and_predicting_here_and_over_a_socket_agree(cli):
    trained = cli("ppml", "train", "a.csv", "b.csv", "-o", "both", "--report", "r.json", *QUICK)
    assert (trained.code, trained.out) == (0, "")
    assert "40 Mbit/s and 40 ms" in trained.err
    assert stat.S_IMODE(Path("both/labels.model").stat().st_mode) == 0o600
    here = cli("ppml", "predict", "a.csv", "b.csv", "--model", "both", "--label", "label")
    header, first, *_ = rows = list(csv.reader(here.out.splitlines()))
    assert (header, first[0], len(rows)) == (["id", "probability", "prediction"], "'=1+1", 41)
    assert float(re.search(r"Accuracy: ([\d.]+)%", here.err)[1]) >= 90

    with listening("train", "a.csv", "-o", "a.model", *QUICK) as (other, address):
        options = "--label", "label", "--connect", address, "--report", "s.json"
        assert cli("ppml", "train", "b.csv", "-o", "b.model", *options, *QUICK).code == 0
        assert other.wait() == 0
    assert Path("a.model").read_bytes() == Path("both/features.model").read_bytes()
    local, remote = (json.loads(Path(name).read_text()) for name in ("r.json", "s.json"))
    assert local["bytes"] == remote["bytes"][::-1]
    with listening("predict", "a.csv", "--model", "a.model") as (other, address):
        there = cli("ppml", "predict", "b.csv", "--model", "b.model", "--connect", address)
        assert (there.out, other.wait()) == (here.out, 0)


def test_both_sides_learn_that_their_settings_differ(cli):
    with listening("train", "a.csv", "-o", "a.model", *QUICK, "--epochs", 3) as (other, address):
        result = cli(
            "ppml",
            "train",
            "b.csv",
            "--label",
            "label",
            "-o",
            "b.model",
            "--connect",
            address,
            *QUICK,
        )
        assert "epochs: 3 here, 6 there" in other.stderr.read()
        assert (result.code, other.wait()) == (2, 2)
    assert not list(Path().glob("*.model"))


def test_a_party_may_hold_only_the_labels(cli):
    edit("b.csv", lambda lines: [line.replace("\n", ",remark\n") for line in lines])
    ignored = "--ignore", "sum", "--ignore", "Remark"
    assert cli("ppml", "train", "a.csv", "b.csv", "-o", "m", *ignored, *QUICK).code == 0
    assert ppml.Model.load("m/labels.model").names == []
    assert len(cli("ppml", "predict", "a.csv", "b.csv", "--model", "m").out.splitlines()) == 41


def edit(name, change):
    Path(name).write_text("".join(change(Path(name).read_text().splitlines(keepends=True))))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda lines: lines[:8] + lines[9:],
            "a.csv, row 9: the rows do not line up. This is 'c8'",
        ),
        (lambda lines: lines[:-1], "a.csv, row 40: the rows do not line up. The file ends here"),
        (lambda lines: [*lines, "c40,1,1\n"], "a.csv, row 42: the rows do not line up. This row"),
        (lambda lines: [*lines[:5], "c4,1,?\n"], "a.csv, row 6: column 'debt' holds '?'"),
    ],
)
def test_a_bad_row_is_named(cli, change, cause):
    edit("a.csv", change)
    result = cli("ppml", "train", "a.csv", "b.csv", "-o", "model", *QUICK)
    assert result.code == 2
    assert cause in result.err
    assert not list(Path().glob("**/*.model"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.csv"], "two files"),
        (["a.csv", "b.csv", "--listen", "0"], "two files"),
        (["a.csv", "b.csv", "--key-bits", 1024], "below 2048"),
        (["a.csv", "b.csv", "--label", "y"], "no column 'y'"),
        (["a.csv", "b.csv", "--report", "a.csv"], "would overwrite"),
        (["a.csv", "b.csv", "--mbps", 0], "positive"),
        (["a.csv", "--connect", "nowhere"], "HOST:PORT"),
    ],
)
def test_bad_options(cli, arguments, cause):
    result = cli("ppml", "train", *arguments, "-o", "model")
    assert result.code == 2
    assert cause in result.err


@pytest.mark.large
@pytest.mark.full
def test_mushrooms_at_2048_bits_come_within_a_point_of_the_clear_model(cli):
    folder = Path(os.environ.get("FHE_ACCEL_TEST_DATA", ""))
    if not (folder / "mushroom_train.libsvm").exists():
        pytest.skip("FHE_ACCEL_TEST_DATA has no mushroom data")
    for part in ("train", "test"):
        rows = [
            line.split() for line in (folder / f"mushroom_{part}.libsvm").read_text().splitlines()
        ]
        entries = [[int(entry.partition(":")[0]) for entry in row[1:]] for row in rows]
        first = ([0, *(f"{i}:1" for i in row if i < 64)] for row in entries)
        second = (
            [y[0], *(f"{i - 64}:1" for i in row if i >= 64)]
            for y, row in zip(rows, entries, strict=True)
        )
        for name, lines in (("a", first), ("b", second)):
            Path(f"{name}_{part}.libsvm").write_text(
                "".join(" ".join(map(str, line)) + "\n" for line in lines)
            )
    process = subprocess.Popen(
        [*COMMAND, "train", "a_train.libsvm", "b_train.libsvm", "-o", "model"]
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert (status, usage.ru_maxrss < 4e6) == (0, True)
    result = cli(
        "ppml", "predict", "a_test.libsvm", "b_test.libsvm", "--model", "model", "--label", "y"
    )
    ours = float(re.search(r"Accuracy: ([\d.]+)%", result.err)[1])

    def read(part, models=(None, None)):
        sides = zip("ab", (None, "y"), models, strict=True)
        return [
            read_features(f"{n}_{part}.libsvm", ReadOptions(), [], label=y, columns=m and m.names)
            for n, y, m in sides
        ]

    models = ppml.train_in_the_clear(*read("train"))
    test = read("test", models)
    clear = 100 * np.mean((ppml.predict(models, *test) > 0.5) == test[1].labels)
    print(f"{ours}% against {clear:.2f}%, {usage.ru_maxrss / 1e3:.0f} MB, {usage.ru_utime:.0f} s")
    assert ours > 95
    assert abs(ours - clear) < 1


def test_a_label_among_the_other_partys_features_is_refused(cli):
    Path("a.csv").write_text(Path("a.csv").read_text().replace("debt", "label"))
    outcome = cli("ppml", "train", "a.csv", "b.csv", "-o", "model", *QUICK)
    assert (outcome.code, "has the column 'label' too" in outcome.err) == (2, True)
