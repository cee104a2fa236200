"""The committed files of format version 1, and how each is opened."""

import gzip
import hashlib
import json
import struct
from functools import cache

from support import ROOT

from fhe_accel.protocols import nvme, ppml
from fhe_accel.schemes import bfv, ckks, fhew, paillier, tfhe

FOLDER = ROOT / "tests/formats/1"
SCHEMES = {"bfv": bfv, "ckks": ckks, "fhew": fhew, "tfhe": tfhe, "paillier": paillier}
#: Every file that is one container.
CONTAINERS = sorted(path.name for path in FOLDER.glob("*.*") if path.suffix not in (".gz", ".code"))


@cache
def secret_key(name):
    return SCHEMES[name].SecretKey.load(FOLDER / f"{name}.secret", allow_insecure=True)


def opened(name, path=None):
    """What the file of that name holds, or the file at `path` read as that kind."""
    (stem, kind), path = name.split("."), path or FOLDER / name
    if kind in ("model", "program"):
        return ppml.Model.load(path) if kind == "model" else nvme.Program.load(path)
    if kind == "packed":
        return paillier.Packed.load(path, secret_key(stem).public)
    if kind in ("secret", "public"):
        return getattr(SCHEMES[stem], f"{kind.title()}Key").load(path, allow_insecure=True)
    return SCHEMES[stem].Ciphertext.load(path, secret_key(stem).public)


def drive_image(way, folder):
    (folder / way).write_bytes(gzip.decompress((FOLDER / f"{way}.drive.gz").read_bytes()))
    return folder / way


def unsealed(content):
    """A container's header and payload, as docs/formats.md lays them out."""
    size = struct.unpack_from("<I", content, 10)[0]
    return json.loads(content[22 : 22 + size]), content[22 + size : -32]


def sealed(header, payload, version=1):
    text = json.dumps(header).encode()
    body = struct.pack("<8sHIQ", b"FHEACCEL", version, len(text), len(payload)) + text + payload
    return body + hashlib.sha256(body).digest()
