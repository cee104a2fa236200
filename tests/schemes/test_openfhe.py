"""Ciphertexts cross to and from OpenFHE's STD128."""

import json

import pytest

from fhe_accel.lab.bench.fhew import negated_masks, openfhe, why_openfhe_is_missing
from fhe_accel.schemes import fhew

STD128 = fhew.PRESETS["std128"]


def test_each_library_decrypts_and_continues_the_others_gates():
    if missing := why_openfhe_is_missing():
        pytest.skip(missing)
    with openfhe() as peer:
        theirs = peer.ask("describe")
        moduli = [STD128.modulus, 1 << STD128.switching_bits, STD128._lattice.basis.product]
        assert (theirs["dimension"], theirs["degree"]) == (STD128.dimension, STD128.degree)
        assert theirs["moduli"] == moduli

        keys = fhew.keygen(STD128, secret=theirs["secret"])
        x, y = keys.public.encrypt([0, 0, 1, 1]), keys.public.encrypt([0, 1, 0, 1])
        ours = [negated_masks(gate.coefficients()) for gate in (x ^ y, x | y)]
        assert [peer.ask("decrypt", words) for words in ours[0]] == [0, 1, 1, 0]

        answers = [peer.ask("nand", *pair)["words"] for pair in zip(*ours, strict=True)]
        z = keys.public.adopt(negated_masks(answers))
        assert keys.secret.decrypt(z).tolist() == [1, 0, 0, 1]
        assert keys.secret.decrypt(z & x).tolist() == [0, 0, 0, 1]


def test_the_benchmark_says_when_openfhe_is_missing(cli, monkeypatch):
    monkeypatch.setenv("FHE_ACCEL_OPENFHE_PYTHON", "/no/such/python")
    (row,) = json.loads(cli("bench", "fhew", "--quick", "--json").out)["rows"]
    assert (row["ratio"], len(row["ours"])) == (None, 3)
    assert "nox -s peers" in row["missing"]
