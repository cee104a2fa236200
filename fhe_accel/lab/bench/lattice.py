"""The NTT and the BFV product against SEAL."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ring import Ring
from ...schemes import bfv
from ...selection import use_backend
from .comparison import Comparison, best_time, require_right

_PARAMETERS = bfv.PRESETS["n8192"]
_REMEDY = "pip install tenseal"


def _has_seal() -> bool:
    try:
        importlib.import_module("tenseal.sealapi")
    except ImportError:
        return False
    return True


class _Seal:
    """SEAL's BFV with the preset's ring and plain modulus, on primes of the given sizes."""

    def __init__(self, bits: Sequence[int]) -> None:
        self.api = api = importlib.import_module("tenseal.sealapi")
        parameters = api.EncryptionParameters(api.SCHEME_TYPE.BFV)
        parameters.set_poly_modulus_degree(_PARAMETERS.degree)
        parameters.set_coeff_modulus(api.CoeffModulus.Create(_PARAMETERS.degree, list(bits)))
        parameters.set_plain_modulus(_PARAMETERS.plain_modulus)
        self.context = api.SEALContext(parameters, True, api.SEC_LEVEL_TYPE.TC128)
        self.keys = api.KeyGenerator(self.context)
        self.encoder, self.evaluator = api.BatchEncoder(self.context), api.Evaluator(self.context)

    def encrypt(self, values: Any) -> Any:
        plaintext, ciphertext = self.api.Plaintext(), self.api.Ciphertext()
        self.encoder.encode(values.tolist(), plaintext)
        self.api.Encryptor(self.context, self.keys.secret_key()).encrypt_symmetric(
            plaintext, ciphertext
        )
        return ciphertext

    def decrypt(self, ciphertext: Any) -> list[int]:
        plaintext = self.api.Plaintext()
        self.api.Decryptor(self.context, self.keys.secret_key()).decrypt(ciphertext, plaintext)
        return list(self.encoder.decode_uint64(plaintext))


def _values(seed: int) -> Any:
    return np.random.default_rng(seed).integers(0, _PARAMETERS.plain_modulus, _PARAMETERS.degree)


def ntt(quick: bool) -> Comparison:
    """Each side transforms a whole ciphertext: two polynomials on the same six 30-bit primes."""
    row = Comparison(work="NTT, N=8192, per 30-bit limb", peer="SEAL")
    ring = Ring(_PARAMETERS.degree, _PARAMETERS.moduli)
    x, limbs = ring.random(2, seed=0), 2 * len(ring.moduli)
    require_right(np.array_equal(ring.intt(ring.ntt(x)), x), "fhe_accel")
    if _has_seal():
        seal = _Seal([30] * (len(ring.moduli) + 1))
        theirs, transformed = seal.encrypt(_values(0)), seal.api.Ciphertext()
    else:
        row.missing = _REMEDY
    for _ in range(3 if quick else 15):
        row.ours.append(best_time(lambda: ring.ntt(x), 20) / limbs)
        if not row.missing:
            time = best_time(lambda: seal.evaluator.transform_to_ntt(theirs, transformed), 20)
            row.theirs.append(time / limbs)
    if not row.missing:
        seal.evaluator.transform_from_ntt_inplace(transformed)
        require_right(seal.decrypt(transformed) == _values(0).tolist(), "SEAL")
    return row


def multiply(quick: bool) -> Comparison:
    """SEAL gets the same 180 bits of Q in the fewest limbs that it takes, which suits it best."""
    row = Comparison(work="BFV n8192, multiply and relinearise", peer="SEAL")
    keys, expected = bfv.keygen(_PARAMETERS), _values(1) * _values(2) % _PARAMETERS.plain_modulus
    x, y = keys.public.encrypt(_values(1)), keys.public.encrypt(_values(2))
    require_right(np.array_equal(keys.secret.decrypt(x * y), expected), "fhe_accel")
    if _has_seal():
        seal = _Seal([60, 60, 60, 38])
        a, b = seal.encrypt(_values(1)), seal.encrypt(_values(2))
        product, key = seal.api.Ciphertext(), seal.api.RelinKeys()
        seal.keys.create_relin_keys(key)

        def theirs() -> None:
            seal.evaluator.multiply(a, b, product)
            seal.evaluator.relinearize_inplace(product, key)

        theirs()
        require_right(seal.decrypt(product) == expected.tolist(), "SEAL")
    else:
        row.missing = _REMEDY
    for _ in range(3 if quick else 15):
        row.ours.append(best_time(lambda: x * y, 5))
        if not row.missing:
            row.theirs.append(best_time(theirs, 5))
    return row


def reference(quick: bool) -> Comparison:
    with use_backend("reference"):
        row = multiply(quick)
    row.work += ", on the reference backend"
    return row


WORKS = {"ntt": ntt, "bfv": multiply, "reference": reference}
