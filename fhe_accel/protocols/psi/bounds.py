"""Upper bounds on each way that hashing can fail, as log2 of a probability.

They take OPRF outputs to be uniform and independent.
"""

import math
from functools import lru_cache

import numpy as np

from ...kernels import Array

HASHES = 3
NEVER = -1e9


def false_match_log2(parts: int, hits: int, tested: int, slices: int, modulus: int) -> float:
    """One item outside the sender's set is reported by some part.

    Each of `tested` slices must be one of `hits` values, and each other slice one single value.
    """
    likeliest = math.ceil(2**32 / (modulus - 1)) / 2**32
    return min(0.0, math.log2(parts) + tested * math.log2(hits) + slices * math.log2(likeliest))


def overflow_log2(items: int, rows: int, capacity: int, copies: int = HASHES) -> float:
    """Some bin gets more than `capacity` items. Its load is binomial."""
    n, k, p = items, capacity + 1, copies / rows
    if k > n:
        return NEVER
    # Each term of the tail is at most `ratio` times the one before.
    if p >= 1 or (ratio := (n - k) / (k + 1) * p / (1 - p)) >= 1:
        return 0.0
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    tail = ways + k * math.log(p) + (n - k) * math.log1p(-p) - math.log1p(-ratio)
    return min(0.0, math.log2(rows) + tail / math.log(2))


@lru_cache(maxsize=1024)
def bin_capacity(items: int, rows: int, target_log2: float, copies: int = HASHES) -> int:
    """The smallest capacity that overflows at most this often."""
    low, high = 1, items
    while low < high:
        middle = (low + high) // 2
        enough = overflow_log2(items, rows, middle, copies) <= target_log2
        low, high = (low, middle) if enough else (middle + 1, high)
    return low


def _log_factorial(n: Array | int) -> Array:
    """Gosper's form of Stirling's series: within 0.03 at 0, and far closer beyond."""
    x = np.asarray(n, float)
    return np.asarray(x * np.log(np.maximum(x, 1)) - x + np.log((2 * x + 1 / 3) * math.pi) / 2)


def _log_choose(n: Array | int, k: Array | int) -> Array:
    return np.asarray(_log_factorial(n) - _log_factorial(k) - _log_factorial(n - k))


@lru_cache(maxsize=1024)
def cuckoo_failure_log2(receiver_size: int, rows: int) -> float:
    """No placement exists for items that each have three distinct random rows.

    By Hall's theorem some k items then fall on k - 1 rows, and in a smallest such set each of those
    rows is chosen at least twice. This is the union bound over all such sets.
    """
    if receiver_size > rows or rows < HASHES:
        return 0.0
    if receiver_size <= HASHES:
        return NEVER
    k = np.arange(HASHES + 1, receiver_size + 1)
    inside = k * np.log((k - 1.0) * (k - 2) * (k - 3))
    # The ways to hit each row twice are (3k)! [z^3k] (e^z - 1 - z)^(k-1). Any z bounds that.
    z = 2.149
    twice = _log_factorial(3 * k) + (k - 1) * math.log(math.exp(z) - 1 - z) - 3 * k * math.log(z)
    terms = _log_choose(receiver_size, k) + _log_choose(rows, k - 1) + np.minimum(inside, twice)
    terms -= k * math.log(rows * (rows - 1) * (rows - 2))
    total = terms.max() + math.log(np.exp(terms - terms.max()).sum()) + 0.1  # For Gosper's error.
    return min(0.0, float(total) / math.log(2))


@lru_cache(maxsize=64)
def cuckoo_rows(receiver_size: int, target_log2: float) -> int:
    """A table size, within 2% of the smallest, whose placement fails at most this often."""
    rows = max(HASHES, receiver_size * 23 // 20)
    while cuckoo_failure_log2(receiver_size, rows) > target_log2:
        rows += max(1, rows // 50)
    return rows


def partition_size(receiver_size: int, partitions: int, target_log2: float) -> int:
    """The most items in any partition, but for this probability."""
    return bin_capacity(receiver_size, partitions, target_log2, 1)


def total_log2(*terms: float) -> float:
    """The union bound."""
    return max(terms) + math.log2(sum(2 ** (term - max(terms)) for term in terms))
