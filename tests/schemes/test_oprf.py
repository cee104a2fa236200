import json

import numpy as np
import pytest
from support import data_file

import fhe_accel as fa
from fhe_accel import kernels
from fhe_accel.ring.sampling import Stream
from fhe_accel.schemes import oprf


def test_the_vectors_of_rfc_9497(backend):
    suites = json.loads(data_file("oprf_vectors.json").read_text())
    (suite,) = (s for s in suites if (s["identifier"], s["mode"]) == ("ristretto255-SHA512", 0))
    key = oprf.derive_key(bytes.fromhex(suite["seed"]), bytes.fromhex(suite["keyInfo"]))
    assert key.to_bytes(32, "little").hex() == suite["skSm"]
    vectors = suite["vectors"]
    assert len(vectors) == 2
    inputs = [bytes.fromhex(vector["Input"]) for vector in vectors]
    blinds = [int.from_bytes(bytes.fromhex(vector["Blind"]), "little") for vector in vectors]
    evaluated = oprf.blind_evaluate(key, blinded := oprf.blind(inputs, blinds))
    for field, rows in [
        ("BlindedElement", blinded),
        ("EvaluationElement", evaluated),
        ("Output", oprf.finalize(inputs, blinds, evaluated)),
        ("Output", oprf.evaluate(key, inputs)),
    ]:
        assert [row.tobytes().hex() for row in rows] == [vector[field] for vector in vectors]


def test_the_python_group_agrees_with_dalek_on_valid_and_invalid_points():
    draws = np.frombuffer(Stream.root(1).read(150 * 96), np.uint8).reshape(150, 96).copy()
    draws[:2], draws[2], draws[3, 64:] = 0, 255, 0
    with fa.use_backend("native", check=True):
        points = kernels.ristretto_map_multiply(draws[:, :64], draws[:, 64:])
        assert kernels.ristretto_multiply(points, draws[5:6, 64:])[4:].any(axis=1).all()
        draws[:, 31] &= 127
        valid = kernels.ristretto_multiply(draws[:, :32], draws[:, 64:]).any(axis=1)
    assert 0 < valid.sum() < 50  # About one encoding in eight is valid.


@pytest.mark.parametrize("encoding", [bytes(32), b"\x01" + bytes(31), b"\xff" * 32])
def test_the_identity_and_invalid_elements_are_refused(backend, encoding):
    elements = np.vstack([oprf.blind([b"a"], [7]), np.frombuffer(encoding, np.uint8)])
    with pytest.raises(fa.ProtocolError, match="element 1 is invalid"):
        oprf.blind_evaluate(5, elements)
    with pytest.raises(fa.ProtocolError, match="element 1 is invalid"):
        oprf.finalize([b"a", b"b"], [7, 7], elements)
