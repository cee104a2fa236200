"""The sender's homomorphic work: windowed powers, then Paterson-Stockmeyer evaluation.

With L baby steps and G giant steps, a polynomial of degree L G is evaluated as

    c_0 + sum_{j < G} y^(jL) sum_{i = 1..L} c_(jL+i) y^i.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ... import kernels
from ...kernels import Array
from ...kernels.rns import digit_runs as _batches
from ...schemes import rlwe
from ...schemes.bfv import encoder
from ...schemes.bfv.product import Multiplier
from .parameters import Parameters
from .stages import stage
from .windows import Window

#: Coefficients worked on at once: enough to spread over threads, and few enough to stay in cache.
_BATCH_COEFFICIENTS = 1 << 14


class Polynomials(NamedTuple):
    """Some polynomials of one bundle, ready to meet a query."""

    constants: Array  # [polynomial, limb, coefficient]: c_0 as a phase
    multipliers: Array  # [polynomial, giant step, baby step, limb, coefficient], in NTT form


def _lifted(parameters: Parameters, plaintexts: Array) -> Polynomials:
    scheme, basis = parameters.encryption, parameters.encryption._lattice.basis
    steps = len(plaintexts), parameters.giant_steps, parameters.baby_steps
    with stage("lifting"):
        multipliers = encoder.to_multiplier(scheme, basis, plaintexts[:, 1:])
        constants = encoder.to_phase(scheme, basis, plaintexts[:, 0])
    return Polynomials(constants, multipliers.reshape(*steps, len(basis), scheme.degree))


def lift(parameters: Parameters, plaintexts: Array) -> Iterator[Polynomials]:
    """`[polynomial, coefficient, 1, N]` plaintexts on a ciphertext's limbs, a batch at a time."""
    batches = _batches(len(plaintexts), _batch_size(parameters))
    return (_lifted(parameters, plaintexts[batch]) for batch in batches)


def _batch_size(parameters: Parameters) -> int:
    return max(1, _BATCH_COEFFICIENTS // parameters.encryption.degree)


class Evaluator:
    """Evaluates polynomials on one query's `[source, 2, limb, coefficient]` powers, in NTT form."""

    def __init__(self, parameters: Parameters, key: rlwe.Seeded | None, sources: Array) -> None:
        self._parameters, self._key = parameters, key
        self._lattice = lattice = parameters.encryption._lattice
        self._batch = _batch_size(parameters)
        terms = max(1, parameters.giant_steps - 1)
        self._multiplier = Multiplier(parameters.encryption, len(lattice.basis), terms)
        self._powers = dict(zip(parameters._sources, sources, strict=True))
        self._extended: dict[int, Array] = {}

        steps = parameters.baby_steps
        self._multiply_out(parameters._giant_window, steps)
        self._multiply_out(parameters._baby_window, 1)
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

    def evaluate(self, batches: Iterable[Polynomials]) -> Array:
        """`[polynomial, 2, limb, coefficient]` coefficients, at the reply's modulus."""
        return np.concatenate([self._evaluate(*batch) for batch in batches])

    def _evaluate(self, constants: Array, multipliers: Array) -> Array:
        basis = self._lattice.basis
        with stage("evaluation"):
            inner = kernels.multiply_accumulate(basis, multipliers[:, :, np.newaxis], self._babies)
            total = kernels.intt(basis, inner[:, 0])
            if self._giants is not None:
                extended = self._multiplier.extend(inner[:, 1:], transformed=True)
                total = kernels.add(basis, total, self._dot(extended, self._giants))
            total = rlwe.add_to_body(basis, total, constants)
            return rlwe.switch_modulus(self._lattice, total, self._parameters.reply_limbs)
