"""Writes one small file of every stored kind: `python tests/formats/make.py FOLDER`.

A released version's folder never changes. A new format version gets a new one.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np

from fhe_accel.protocols import nvme, ppml
from fhe_accel.protocols.psi import service
from fhe_accel.schemes import bfv, ckks, fhew, paillier, tfhe

INSECURE = {"allow_insecure": True}
FHEW = {"dimension": 2, "modulus": 64, "degree": 32, "digit_bits": 9, "digits": None}
TFHE = {"dimension": 2, "degree": 256, "digit_bits": 8, "digits": 2, "switching_digits": 8}


def schemes(folder):
    integers = bfv.Parameters(degree=16, plain_modulus=97, modulus_bits=[30] * 3, **INSECURE)
    made = {
        "bfv": bfv.keygen(integers, seed=1, rotations=[1]),
        "ckks": ckks.keygen(
            ckks.Parameters(degree=16, levels=2, **INSECURE), seed=1, rotations=[1]
        ),
        "fhew": fhew.keygen(fhew.Parameters(**FHEW, **INSECURE), seed=1),
        "tfhe": tfhe.keygen(tfhe.Parameters(**TFHE, **INSECURE), seed=1),
        "paillier": paillier.keygen(paillier.Parameters(bits=256, **INSECURE), seed=1),
    }
    for name, keys in made.items():
        keys.secret.save(folder / f"{name}.secret")
        keys.public.save(folder / f"{name}.public")
        keys.secret.encrypt([1, 0, 1]).save(folder / f"{name}.by-secret")
        keys.public.encrypt([1, 1, 0]).save(folder / f"{name}.by-public")
    (made["tfhe"].public.encrypt([-150, 2], low=-250, high=250) * 2 + [0, 3]).save(
        folder / "tfhe.digits"
    )
    packed = paillier.pack(made["paillier"].public.encrypt([5, -6, 7], bound=10))
    packed.save(folder / "paillier.packed")
    return made["tfhe"]


def drives(folder, scratch, keys):
    program = nvme.compile(lambda x: x * x + 1, keys.public.parameters, (0, 3))
    program.save(folder / "square.program")
    (folder / "square.code").write_bytes(nvme.encode(program.code))
    for way in ("upper-half", "command"):
        with nvme.Drive.format(scratch / way, 1 << 22, metadata=way) as drive:
            drive.store_keys(keys.public)
            drive.store("three", keys.secret.encrypt(3, high=3))
            drive.store("square", program)
            drive.store("note", b"plain bytes")
        (folder / f"{way}.drive.gz").write_bytes(
            gzip.compress((scratch / way).read_bytes(), mtime=0)
        )


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        drives(folder, scratch, schemes(folder))
        (scratch / "ids.csv").write_text("id,note\nada,first\nalan,second\n")
        service.prepare(
            scratch / "ids.csv", folder / "psi", column="id", label="note", query_size=4
        )
    with service.Server(folder / "psi") as server, service.Client(server.address) as client:
        client.intersect(["ada", "alan", "grace"])
    weights = np.array([0.5, -1.25])
    model = ppml.Model(
        names=["age", "größe"], weights=weights, intercept=0.75, has_labels=True, training="ab12"
    )
    model.save(folder / "half.model")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
