"""The sender's homomorphic work: windowed powers, then Paterson-Stockmeyer evaluation.

With L baby steps and G giant steps, a polynomial of degree L G is evaluated as

    c_0 + sum_{j < G} y^(jL) sum_{i = 1..L} c_(jL+i) y^i.
"""

from typing import NamedTuple

import numpy as np

from ... import kernels
from ...kernels import Array
from ...schemes import rlwe
from ...schemes.bfv import encoder
from ...schemes.bfv.product import Multiplier
from .parameters import Parameters
from .windows import Window

#: Coefficients worked on at once: enough to spread over threads, and few enough to stay in cache.
_BATCH_COEFFICIENTS = 1 << 14


class Polynomials(NamedTuple):
    """One bundle of the sender's table, ready to meet a query."""

    constants: Array  # [part, limb, coefficient]: c_0 as a phase
    multipliers: Array  # [part, giant step, baby step, limb, coefficient], in NTT form


def prepare(parameters: Parameters, roots: Array) -> Polynomials:
    """The polynomials that vanish on `[part, root, slot]` values."""
    scheme = parameters.encryption
    basis, steps = scheme.lattice.basis, (parameters.giant_steps, parameters.baby_steps)
    constants = np.empty((len(roots), len(basis), scheme.degree), basis.dtype)
    multipliers = np.empty((len(roots), *steps, *constants.shape[1:]), basis.dtype)
    for parts in _batches(len(roots), max(2, 256 // parameters.roots)):
        slots = kernels.from_roots(scheme.plain_basis, roots[parts, :, np.newaxis, :])
        plaintexts = encoder.encode(scheme, slots[..., 0, :])
        constants[parts] = encoder.to_phase(scheme, basis, plaintexts[:, 0])
        prepared = encoder.to_multiplier(scheme, basis, plaintexts[:, 1:])
        multipliers[parts] = prepared.reshape(multipliers[parts].shape)
    return Polynomials(constants, multipliers)


def _batches(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


class Evaluator:
    """Evaluates polynomials on one query's `[source, 2, limb, coefficient]` powers, in NTT form."""

    def __init__(self, parameters: Parameters, key: rlwe.Seeded | None, sources: Array) -> None:
        self._parameters, self._key = parameters, key
        self._lattice = lattice = parameters.encryption.lattice
        self._batch = max(1, _BATCH_COEFFICIENTS // lattice.degree)
        terms = max(1, parameters.giant_steps - 1)
        self._multiplier = Multiplier(parameters.encryption, len(lattice.basis), terms)
        self._powers = dict(zip(parameters.sources, sources, strict=True))
        self._extended: dict[int, Array] = {}

        steps = parameters.baby_steps
        self._multiply_out(parameters.giant_window, steps)
        self._multiply_out(parameters.baby_window, 1)
        self._babies = np.stack([self._powers[i + 1] for i in range(steps)], axis=1)
        giants = [steps * j for j in range(1, parameters.giant_steps)]
        self._giants = self._extend(giants) if giants else None

    def _extend(self, exponents: list[int]) -> Array:
        if missing := sorted(set(exponents) - set(self._extended)):
            powers = np.stack([self._powers[exponent] for exponent in missing])
            self._extended |= zip(
                missing, self._multiplier.extend(powers, transformed=True), strict=True
            )
        return np.stack([self._extended[exponent] for exponent in exponents])

    def _dot(self, a: Array, b: Array) -> Array:
        assert self._key is not None
        return rlwe.relinearise(self._lattice, self._multiplier.dot(a, b), self._key)

    def _multiply_out(self, window: Window, unit: int) -> None:
        for pairs in window.rounds:
            wanted = [(unit * a, unit * b) for a, b in pairs if unit * (a + b) not in self._powers]
            for batch in _batches(len(wanted), self._batch):
                first, second = (
                    self._extend(list(side)) for side in zip(*wanted[batch], strict=True)
                )
                products = self._dot(first[:, np.newaxis], second[:, np.newaxis])
                products = kernels.ntt(self._lattice.basis, products)
                self._powers |= zip(map(sum, wanted[batch]), products, strict=True)

    def evaluate(self, polynomials: Polynomials) -> Array:
        """`[part, 2, limb, coefficient]` coefficients, switched down to the reply's modulus."""
        basis, replies = self._lattice.basis, []
        for parts in _batches(self._parameters.parts, self._batch):
            multipliers = polynomials.multipliers[parts, :, np.newaxis]
            inner = kernels.multiply_accumulate(basis, multipliers, self._babies)
            total = kernels.intt(basis, inner[:, 0])
            if self._giants is not None:
                outer = self._dot(
                    self._multiplier.extend(inner[:, 1:], transformed=True), self._giants
                )
                total = kernels.add(basis, total, outer)
            total = rlwe.add_to_body(basis, total, polynomials.constants[parts])
            replies.append(rlwe.switch_modulus(self._lattice, total, self._parameters.reply_limbs))
        return np.concatenate(replies)
