"""Two threads against one, on the same work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends.native import Native, cpu_count
from ...kernels import active_backend
from ...protocols import psi
from ...protocols.psi import local
from ...schemes import fhew, tfhe
from ...selection import use_backend
from . import ckks
from .comparison import Comparison, best_time, require_right


def _compare(
    name: str, work: Callable[[], Any], is_right: Callable[[Any], bool], rounds: int
) -> Comparison:
    row, backend = Comparison(work=f"{name}, on two threads", peer="one thread"), active_backend()
    assert isinstance(backend, Native)
    if cpu_count() < 2:
        row.missing = "this machine has one core"
    sides = [(row.ours, Native(path=backend.path, threads=2)), (row.theirs, backend)]
    for turn in range(rounds):
        for times, side in sides[: 1 if row.missing else 2]:
            with use_backend(side):
                if turn == 0:
                    require_right(is_right(work()), "fhe_accel")
                times.append(best_time(work, 1))
    return row


def gates(quick: bool) -> Comparison:
    keys, bits = fhew.keygen(fhew.PRESETS["std128"]), np.arange(32) % 2
    x = keys.secret.encrypt(bits)

    def is_right(y: fhew.Ciphertext) -> bool:
        return np.array_equal(keys.secret.decrypt(y), 1 - bits)

    return _compare("FHEW std128, 32 gates", lambda: x.nand(x), is_right, 3 if quick else 9)


def lookups(quick: bool) -> Comparison:
    keys, values = tfhe.keygen(tfhe.PRESETS["4bit"]), np.arange(16)
    x = keys.secret.encrypt(values)

    def is_right(y: tfhe.Ciphertext) -> bool:
        return np.array_equal(keys.secret.decrypt(y), values // 3)

    return _compare(
        "TFHE 4bit, 16 lookups", lambda: x.lookup(lambda v: v // 3), is_right, 3 if quick else 9
    )


def bootstrap(quick: bool) -> Comparison:
    spent, bits = ckks.spent_ciphertext(quick)
    name = f"CKKS bootstrap, N={spent.parameters.degree}"
    return _compare(name, spent.bootstrap, lambda x: bits(x) > 0, 3 if quick else 7)


def intersection(quick: bool) -> Comparison:
    exponent = 12 if quick else 18
    held = [b"item %d" % i for i in range(1 << exponent)]
    asked = [b"item %d" % -i for i in range(1, 513)] + held[:512]
    parameters = psi.choose_parameters(len(held), len(asked))

    def work() -> list[bytes]:
        return list(local.query(psi.Sender(held, parameters), asked).common)

    name = f"PSI, 2^{exponent} x 1024, offline and online"
    return _compare(name, work, lambda common: common == held[:512], 3)


WORKS = {
    "threads-gates": gates,
    "threads-lookups": lookups,
    "threads-bootstrap": bootstrap,
    "threads-psi": intersection,
}
