"""A TFHE lookup against tfhe-rs, and the NTT against tfhe-ntt. One program holds both peers."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ...numbers import ntt_primes
from ...ring import Ring
from ...schemes import tfhe
from .comparison import Comparison, best_time, require_right
from .peer import Peer, installed, started


@contextmanager
def _zama(row: Comparison) -> Iterator[Peer | None]:
    if not (program := installed("FHE_ACCEL_ZAMA", "zama/release/zama-peer")).is_file():
        row.missing = "run `nox -s peers`"
        yield None
        return
    with started(row.peer, [program]) as peer:
        yield peer
        row.their_figures |= peer.peak


def lookup(quick: bool) -> Comparison:
    """One lookup at a time, with its key switch. Both sides allow a sum of weight five."""
    row = Comparison(work="TFHE 4bit, lookup", peer="tfhe-rs")
    parameters, generator = tfhe.PRESETS["4bit"], np.random.default_rng(0)
    row.our_figures["log2 failure at weight 1"] = round(parameters.failure_log2)
    noisiest = parameters.max_weight * parameters._deviation
    row.our_figures["at weight 5"] = round(parameters._failure_at(noisiest))
    keys = tfhe.keygen(parameters)
    keys.secret.encrypt(0).lookup(abs)  # The first one prepares the key.
    with _zama(row) as peer:
        for _ in range(3 if quick else 15):
            value, *table = generator.integers(0, parameters.size, 1 + parameters.size).tolist()
            work = partial(keys.secret.encrypt(value).lookup, table.__getitem__)
            require_right(keys.secret.decrypt(work()) == table[value], "fhe_accel")
            row.ours.append(best_time(work, 3))
            if peer:
                times, results, failures = zip(
                    *(peer.ask("lookup", value, *table) for _ in range(3)), strict=True
                )
                require_right(set(results) == {table[value]}, peer.name)
                row.theirs.append(min(times))
                row.their_figures["log2 failure at weight 5"] = round(statistics.mean(failures))
    return row


def ntt(degree: int, quick: bool) -> Comparison:
    """Each side has 2^17 words. tfhe-ntt works in place; we check the input and keep it."""
    row = Comparison(work=f"NTT, N={degree}, per 30-bit limb", peer="tfhe-ntt")
    [q], count = ntt_primes(degree, [30]), (1 << 17) // degree
    ring = Ring(degree, [q])
    x = ring.random(count, seed=0)
    shifted = np.concatenate([(q - x[..., -1:]) % q, x[..., :-1]], axis=-1)
    require_right(np.array_equal(ring.multiply(x, np.eye(1, degree, 1, int)), shifted), "fhe_accel")
    with _zama(row) as peer:
        for _ in range(3 if quick else 15):
            row.ours.append(best_time(lambda: ring.ntt(x), 20) / count)
            if peer:
                seconds, is_right = peer.ask("ntt", degree, q, count, 20)
                require_right(is_right, peer.name)
                row.theirs.append(seconds)
    return row


WORKS = {"tfhe": lookup, "ntt-8192": partial(ntt, 8192), "ntt-65536": partial(ntt, 65536)}
