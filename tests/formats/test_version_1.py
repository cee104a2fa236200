"""What format version 1 stored opens whole, and damage to it is named."""

import shutil

import numpy as np
import pytest
from stored_support import CONTAINERS, FOLDER, SCHEMES, drive_image, opened, sealed, unsealed

import fhe_accel as fa
from fhe_accel.protocols import nvme
from fhe_accel.protocols.psi import service

DAMAGE = {
    "version 2": lambda content: sealed(*unsealed(content), version=2),
    "bytes and should have": lambda content: content[:-40],
    "checksum is wrong": lambda content: content[:-40] + bytes([content[-40] ^ 4]) + content[-39:],
}


@pytest.mark.parametrize("name", SCHEMES)
def test_keys_and_ciphertexts_still_compute(name):
    secret, public = opened(f"{name}.secret"), opened(f"{name}.public")
    x, y = (
        SCHEMES[name].Ciphertext.load(FOLDER / f"{name}.by-{key}", public)
        for key in ("secret", "public")
    )
    fresh = public.encrypt([0, 1, 1])
    if name == "fhew":
        result, expected = (x & y) | fresh, [1, 1, 1]
    elif name == "paillier":
        result, expected = x * 3 + y + fresh, [4, 2, 4]
    elif name == "tfhe":
        result, expected = x * y + fresh, [1, 1, 1]
    else:
        result, expected = (x * y + fresh * 2).rotate(1), [2, 2, 0]
    assert np.allclose(secret.decrypt(result).astype(float), expected, atol=1e-6)


def test_digits_packed_values_and_models():
    assert opened("tfhe.secret").decrypt(opened("tfhe.digits") + 1).tolist() == [-299, 8]
    assert opened("paillier.secret").decrypt(opened("paillier.packed")).tolist() == [5, -6, 7]
    model = opened("half.model")
    assert (model.names, model.weights.tolist()) == (["age", "größe"], [0.5, -1.25])
    assert (model.intercept, model.has_labels, model.training) == (0.75, True, "ab12")


@pytest.mark.parametrize("way", ["upper-half", "command"])
def test_a_drive_runs_its_own_program_and_one_from_a_file(way, tmp_path):
    program = opened("square.program")
    assert list(nvme.decode((FOLDER / "square.code").read_bytes())) == list(program.code)
    with nvme.Drive(drive_image(way, tmp_path)) as drive:
        assert drive.load("note") == b"plain bytes"
        for source in ("square", program):
            drive.run(source, "three", into="ten")
            assert opened("tfhe.secret").decrypt(drive.load("ten")) == 10


def test_a_database_answers_and_takes_an_update(tmp_path):
    folder = shutil.copytree(FOLDER / "psi", tmp_path / "psi")
    (tmp_path / "more.csv").write_text("id,note\ngrace,third\n")
    for spent, labels in [(3, ["second"]), (6, ["third", "second"])]:
        with service.Server(folder) as server, service.Client(server.address) as client:
            assert client.items_left == server.limits.client_items - spent
            assert client.intersect(["grace", "alan", "edsger"]).labels == labels
        service.update(folder, add=tmp_path / "more.csv")


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_newer_cut_or_flipped_container_is_named(cause, tmp_path):
    assert len(CONTAINERS) == 24
    for name in CONTAINERS:
        (tmp_path / name).write_bytes(DAMAGE[cause]((FOLDER / name).read_bytes()))
        with pytest.raises(fa.FormatError, match=cause):
            opened(name, tmp_path / name)
    folder = shutil.copytree(FOLDER / "psi", tmp_path / "psi")
    (folder / "manifest").write_bytes(DAMAGE[cause]((folder / "manifest").read_bytes()))
    with pytest.raises(fa.FormatError, match=cause):
        service.Server(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image[:8] + b"\2" + image[9:-1] + b"?", "format 2|version 2"),
        (lambda image: image[:-4096], "cut short|should have"),
        (lambda image: image[:12] + b"?" + image[13:-2] + b"??", "damaged|checksum"),
    ],
)
def test_a_newer_cut_or_flipped_drive_is_named(change, cause, tmp_path):
    path = drive_image("command", tmp_path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(fa.FormatError, match=cause):
        nvme.Drive(path)
