"""Chooses the parameters with the lowest modelled online time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from ...errors import ParameterError
from ...kernels import Basis
from ...numbers import descending_ntt_primes, integer
from ...ring.security import GUIDELINES_2024
from ...schemes import bfv
from ...schemes.bfv.noise import Noise, NoiseModel
from ...schemes.bfv.parameters import LIMB_BITS, special_prime_floor
from ...schemes.rlwe import Lattice
from . import bounds
from .hashing import MAX_SLICES
from .parameters import MAX_RECEIVER_SIZE, MAX_ROOTS, MAX_SENDER_SIZE, Parameters, evaluation_noise
from .windows import Window

# The shares of the 2^-40 that a run may err by. Noise gets the remaining quarter.
_FALSE_POSITIVE_LOG2, _HASHING_LOG2, _NOISE_LOG2 = -41, -43, -42

# Rough nanoseconds for one thread of the native backend, and for a 100 Mbit/s link. They only rank
# the candidates: security and the error bound never depend on them.
_BYTE = 80.0
_PLAIN_PRODUCT = 1.0  # These three are for each coefficient of each limb.
_EXTENSION = 14.0
_SCALING = 55.0

_DEGREES = (2048, 4096, 8192, 16384)
_GIANT_STEPS = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32)
_DEPTHS = (0, 1, 2)


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    degree: int
    plain_modulus: int
    slices: int
    bundles: int
    parts: int
    baby: Window
    giant: Window
    modulus_bits: int

    @property
    def multiplies(self) -> bool:
        return self.giant.top > 0 or self.baby.base <= self.baby.top

    @property
    def cost(self) -> float:
        limbs, bits = math.ceil(self.modulus_bits / LIMB_BITS), self.modulus_bits
        sources = len(self.baby.sources) + len(self.giant.sources)
        products = self.baby.top + self.giant.top - sources
        part = _PLAIN_PRODUCT * self.baby.top * (self.giant.top + 1) + _EXTENSION * (
            1 + self.giant.top
        )
        part += _SCALING * (self.giant.top > 0)
        work = limbs * (products * _SCALING + 2 * sources * _EXTENSION + self.parts * part)
        traffic = self.bundles * (sources * bits + self.parts * 2 * LIMB_BITS)
        traffic += self.multiplies * limbs * (bits + LIMB_BITS)
        return self.degree * (self.bundles * work + _BYTE * traffic / 8)


def preset_parameters(preset: str | bfv.Parameters | None) -> bfv.Parameters | None:
    if preset is None or isinstance(preset, bfv.Parameters):
        return preset
    if not isinstance(preset, str) or preset not in bfv.PRESETS:
        raise ParameterError(
            f"There is no preset {preset!r}. Choose from {', '.join(bfv.PRESETS)}."
        )
    return bfv.PRESETS[preset]


def choose_parameters(
    sender_size: int, receiver_size: int, *, encryption: str | bfv.Parameters | None = None
) -> Parameters:
    """Parameters for sets of at most these sizes. A run errs with probability 2^-40 or less.

    The BFV parameters are chosen too, within the 2024 security guidelines, unless they are given.
    """
    encryption = preset_parameters(encryption)
    sender_size = max(1, integer("The sender's size", sender_size, 0, MAX_SENDER_SIZE))
    receiver_size = max(1, integer("The receiver's size", receiver_size, 0, MAX_RECEIVER_SIZE))
    rings = [(encryption.degree, encryption.plain_modulus)] if encryption else _rings()
    candidates = [c for ring in rings for c in _candidates(*ring, sender_size, receiver_size)]
    if encryption:
        bits = encryption.lattice.basis.product.bit_length()
        candidates = [
            replace(c, modulus_bits=bits) for c in candidates if c.modulus_bits <= bits + 2
        ]
    for candidate in sorted(candidates, key=lambda candidate: candidate.cost):
        for scheme in [encryption] if encryption else _encryptions(candidate):
            for reply_limbs in range(1, len(scheme.moduli) + 1 if encryption else 2):
                try:
                    return _parameters(candidate, scheme, sender_size, receiver_size, reply_limbs)
                except ParameterError:
                    continue
    raise ParameterError(
        f"These BFV parameters cannot intersect {sender_size:,} items with {receiver_size:,}: "
        "Q is too small for the noise, or plain_modulus is outside what slices can use. "
        "Leave the choice to choose_parameters, or use a larger degree."
    )


def _parameters(
    c: _Candidate,
    encryption: bfv.Parameters,
    sender_size: int,
    receiver_size: int,
    reply_limbs: int,
) -> Parameters:
    return Parameters(
        encryption=encryption,
        sender_size=sender_size,
        receiver_size=receiver_size,
        slices=c.slices,
        bundles=c.bundles,
        parts=c.parts,
        baby_steps=c.baby.top,
        giant_steps=c.giant.top + 1,
        baby_base=c.baby.base,
        giant_base=c.giant.base,
        reply_limbs=reply_limbs,
    )


def _rings() -> list[tuple[int, int]]:
    """Each degree with the largest plain modulus of each size that lets a reply fit one limb."""
    primes = (
        (n, next(descending_ntt_primes(n, bits), 0)) for n in _DEGREES for bits in range(16, 21)
    )
    return [(degree, prime) for degree, prime in primes if prime]


def _candidates(degree: int, t: int, sender_size: int, receiver_size: int) -> Iterator[_Candidate]:
    rows = bounds.cuckoo_rows(receiver_size, _HASHING_LOG2)
    for slices in range(2, min(MAX_SLICES, degree) + 1):
        bundles = math.ceil(rows / (degree // slices))
        capacity = bounds.bin_capacity(sender_size, bundles * (degree // slices), _HASHING_LOG2)
        found = 0
        for parts in _ladder(math.ceil(capacity / MAX_ROOTS), capacity):
            shapes = [
                (low, high)
                for high in _GIANT_STEPS
                if (low := math.ceil(capacity / parts / high)) >= high
                and low * high <= MAX_ROOTS
                and bounds.false_positive_log2(receiver_size, parts, low * high, slices, t)
                <= _FALSE_POSITIVE_LOG2
            ]
            for steps in shapes:
                for baby, giant, bits in _circuits(degree, t, *steps):
                    yield _Candidate(
                        degree=degree,
                        plain_modulus=t,
                        slices=slices,
                        bundles=bundles,
                        parts=parts,
                        baby=baby,
                        giant=giant,
                        modulus_bits=bits,
                    )
            if (found := found + bool(shapes)) == 8:
                break


def _ladder(low: int, high: int) -> Iterator[int]:
    while low <= high:
        yield low
        low += 1 + low // 5


def _circuits(
    degree: int, t: int, baby_steps: int, giant_steps: int
) -> Iterator[tuple[Window, Window, int]]:
    """Each choice of windows, with about the bits of Q that it needs."""
    for depth in _DEPTHS:
        baby = Window.of_depth(baby_steps, depth)
        # Giant powers skip the plain product, so they can afford one more level for little noise.
        for giant_depth in {0, depth + 1} if giant_steps > 3 else {0}:
            giant = Window.of_depth(giant_steps - 1, giant_depth)
            noise = _unit_noise(degree, t, depth, giant_depth, giant_steps > 1)
            noise = noise.times(math.log2(baby_steps * giant_steps) / 2)
            yield baby, giant, math.ceil(-noise.budget(degree, _NOISE_LOG2))


@lru_cache(maxsize=1024)
def _unit_noise(degree: int, t: int, baby_depth: int, giant_depth: int, has_giants: bool) -> Noise:
    """The noise of the shortest such circuit, as if Q were 1. It is inversely proportional to Q."""
    limb = Basis((1 << LIMB_BITS,))
    model = NoiseModel(Lattice(degree=degree, basis=limb, special=limb, digit_limbs=1), t, 1)
    return evaluation_noise(model, (1, baby_depth), (1 + has_giants, giant_depth)).times(LIMB_BITS)


def _encryptions(candidate: _Candidate) -> Iterator[bfv.Parameters]:
    """BFV parameters from the estimated size of Q upwards, while they meet the guidelines."""
    degree, t = candidate.degree, candidate.plain_modulus
    # A reply's one limb holds t, the rounding noise of about sqrt(N/18), and a margin.
    reply_bits = math.ceil(math.log2(t) + math.log2(degree / 18) / 2 + 6.6)
    floor = special_prime_floor(degree)
    for bits in range(candidate.modulus_bits, candidate.modulus_bits + 4):
        room = min(LIMB_BITS, GUIDELINES_2024[degree] - bits)
        if reply_bits > LIMB_BITS or room < floor * candidate.multiplies:
            return
        limbs = max(2, math.ceil(bits / LIMB_BITS))
        first = max(reply_bits, math.ceil(bits / limbs))
        sizes = [first, *(max(floor, (bits - first + i) // (limbs - 1)) for i in range(limbs - 1))]
        special = [room] if candidate.multiplies else []
        try:
            scheme = bfv.Parameters(
                degree=degree, plain_modulus=t, modulus_bits=sizes, special_bits=special
            )
        except ParameterError:
            continue
        if scheme.security.meets_2024_guidelines:
            yield scheme
