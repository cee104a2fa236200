"""Paillier encryption against HEU, and decryption against phe with gmpy2."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...schemes import paillier
from .comparison import Comparison, best_time, require_right

_PARAMETERS = paillier.PRESETS["n2048"]
_VALUES = np.random.default_rng(0).integers(-(2**62), 2**62, 64)


def _peer(row: Comparison, module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        row.missing = f"pip install {package}"
        return None


def _time(
    row: Comparison, quick: bool, ours: Callable[[], Any], theirs: Callable[[], Any] | None
) -> Comparison:
    for _ in range(3 if quick else 15):
        row.ours.append(best_time(ours, 2) / len(_VALUES))
        if theirs is not None:
            row.theirs.append(best_time(theirs, 2) / len(_VALUES))
    return row


def encrypt(quick: bool) -> Comparison:
    """Both sides use the public key alone, half-length exponents, and tables made beforehand.

    HEU's array call spreads over every core, so it gets its values one by one, already encoded.
    """
    row = Comparison(work="Paillier n2048, encrypt, per value of 64", peer="HEU")
    keys, theirs = paillier.keygen(_PARAMETERS), None
    ours = partial(keys.public.encrypt, _VALUES)
    require_right(keys.secret.decrypt(ours()).tolist() == _VALUES.tolist(), "fhe_accel")
    if heu := _peer(row, "heu.phe", "sf-heu"):
        kit = heu.setup(heu.SchemaType.ZPaillier, _PARAMETERS.bits)
        encryptor, plaintexts = kit.encryptor(), [kit.plaintext(v) for v in _VALUES.tolist()]

        def theirs() -> list[Any]:
            return [encryptor.encrypt(plaintext) for plaintext in plaintexts]

        decrypted = [kit.decryptor().decrypt_raw(c) for c in theirs()]
        require_right(decrypted == _VALUES.tolist(), "HEU")
    return _time(row, quick, ours, theirs)


def decrypt(quick: bool) -> Comparison:
    """Both sides decrypt the same ciphertexts under the same primes."""
    row = Comparison(work="Paillier n2048, decrypt, per value of 64", peer="phe with gmpy2")
    keys, theirs = paillier.keygen(_PARAMETERS), None
    x = keys.public.encrypt(_VALUES)
    ours = partial(keys.secret.decrypt, x)
    require_right(ours().tolist() == _VALUES.tolist(), "fhe_accel")
    if phe := _peer(row, "phe", "phe"):
        secret = phe.PaillierPrivateKey(phe.PaillierPublicKey(keys.public.n), *keys.secret.primes())
        ciphertexts = x.integers().tolist()

        def theirs() -> list[int]:
            return [secret.raw_decrypt(c) for c in ciphertexts]

        require_right(theirs() == [v % keys.public.n for v in _VALUES.tolist()], "phe")
    return _time(row, quick, ours, theirs)


WORKS = {"paillier-encrypt": encrypt, "paillier-decrypt": decrypt}
