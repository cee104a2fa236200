"""The catalogue's entries for Poseidon's operators and its top level."""

from typing import Any

import numpy as np

from ... import bits
from ...backends.rtl.catalogue import add_driven
from ...backends.rtl.driven import TIMED_DEGREE, Driver, edgy_words
from ...backends.rtl.simulation import Simulation, pack, unpack
from ...hdl import poseidon
from ...hdl.bench import padded
from ...kernels import Array, Basis, slots
from ...numbers import ntt_primes
from ..host.lowering import run_on
from .lowering import PoseidonLowering


def _modulus(generator: np.random.Generator, width: int) -> int:
    """Odd, and of any size."""
    size = min(width, int(generator.integers(2, 2 * width)))
    return int(edgy_words(generator, 1 << size, ())) | 1 | 1 << size - 1


def _degree(generator: np.random.Generator, core: Any, longest: int) -> int:
    top = max(core.lanes, min(core.degree, longest))
    return 1 << int(generator.integers(core.lanes.bit_length() - 1, top.bit_length()))


def _stream(
    simulation: Simulation, core: Any, words: Array, settings: dict[str, int], count: int
) -> Array:
    """Rows of words in, and as many rows of `count` words out."""
    beats = pack(words, core.width, padded(words.shape[1] * core.width))
    return unpack(simulation.transact(beats, len(beats), settings=settings), core.width, count)


def _halves(values: Array, width: int) -> Array:
    """Each double word of `[beat, lane]` as two."""
    return bits.split_words(values.ravel().tolist(), width, 2).reshape(len(values), -1)


def _shift(core: Any, modulus: int) -> int:
    return core.width - modulus.bit_length() if core.shifted else 0


class _Products(Driver):
    name, modes, most_items = "wide multiplier", ("multiply",), 40

    def sample(
        self, core: Any, mode: str, items: int, generator: np.random.Generator
    ) -> tuple[Any, ...]:
        q, shape = _modulus(generator, core.width), (items, core.lanes)
        return q, edgy_words(generator, 1 << core.width, shape), edgy_words(generator, q, shape)

    def run(self, simulation: Simulation, core: Any, mode: str, *operands: Any) -> Array:
        q, a, b = operands
        words = np.stack([a, b], -1).reshape(len(a), -1)
        settings = {"shift": _shift(core, q)} if core.shifted else {}
        return _stream(simulation, core, words, settings, 2 * core.lanes).astype(np.uint64)

    def reference(self, core: Any, mode: str, *operands: Any) -> Array:
        q, a, b = operands
        return _halves(a.astype(object) * b << _shift(core, q), core.width)


class _Reductions(_Products):
    """An operand is its low word and its high word, and with headroom its count of q 2^width."""

    name, modes = "reducer", ("reduce",)

    def sample(
        self, core: Any, mode: str, items: int, generator: np.random.Generator
    ) -> tuple[Any, ...]:
        operands = super().sample(core, mode, items, generator)
        if not core.headroom:
            return operands
        return *operands, edgy_words(generator, 1 << core.headroom, operands[1].shape)

    @staticmethod
    def _joined(core: Any, q: int, low: Array, high: Array, count: Any = 0) -> Array:
        return np.asarray(np.asarray(count, object) * q + high.astype(object) << core.width | low)

    def run(self, simulation: Simulation, core: Any, mode: str, *operands: Any) -> Array:
        q, size = operands[0], 2 * core.width + core.headroom
        x = self._joined(core, *operands) << _shift(core, q)
        digits = bits.split_words(x.ravel().tolist(), 1, size).reshape(len(x), -1)
        beats = pack(digits, 1, padded(digits.shape[1]))
        results = simulation.transact(beats, len(beats), settings=core.reducer.settings(q))
        return unpack(results, core.width, core.lanes).astype(np.uint64)

    def reference(self, core: Any, mode: str, *operands: Any) -> Array:
        return np.array(self._joined(core, *operands) % operands[0], np.uint64)


class _Automorphisms(Driver):
    name, modes, most_items = "automorphism", ("automorphism", "permute"), 3

    def sample(
        self, core: Any, mode: str, items: int, generator: np.random.Generator
    ) -> tuple[Any, ...]:
        basis, degree = (
            Basis((_modulus(generator, core.width),)),
            _degree(generator, core, core.degree),
        )
        x = edgy_words(generator, basis.product, (items, 1, degree)).astype(basis.dtype)
        return basis, x, int(generator.integers(degree)) * 2 + 1

    def timed(self, core: Any, items: int, generator: np.random.Generator) -> tuple[Any, ...]:
        basis = Basis(((1 << core.width) - 1,))  # Whole words switch as real ones do.
        x = edgy_words(generator, basis.product, (items, 1, core.degree))
        return basis, x.astype(basis.dtype), 3

    def run(self, simulation: Simulation, core: Any, mode: str, *operands: Any) -> Array:
        basis, x, exponent = operands
        settings = core.settings(basis.product, x.shape[-1], exponent, mode == "permute")
        words = _stream(simulation, core, x.reshape(-1, core.lanes), settings, core.lanes)
        return words.reshape(x.shape).astype(basis.dtype)


class _Programs(Driver):
    """Between them, these kernels use every instruction."""

    name, modes = "accelerator", ("subtract", "automorphism", "rescale", "rotate")
    most_items, examples = 4, 12

    def sample(
        self, core: Any, mode: str, items: int, generator: np.random.Generator
    ) -> tuple[Any, ...]:
        degree = _degree(generator, core, 64)
        extended = Basis(ntt_primes(degree, generator.integers(16, 33, items + 1).tolist()))
        basis, exponent = extended[:items], int(generator.integers(degree)) * 2 + 1

        def uniform(on: Basis, *batch: int) -> Array:
            limbs = [edgy_words(generator, q, (*batch, degree)) for q in on]
            return np.stack(limbs, axis=-2).astype(np.uint32)

        digits = tuple(basis[start : start + 2] for start in range(0, items, 2))
        gadget, key = slots.HybridGadget(basis, extended, digits), uniform(extended, len(digits), 2)
        operands: dict[str, tuple[Any, ...]] = {
            "subtract": (basis, uniform(basis), uniform(basis, 2)),
            "automorphism": (basis, uniform(basis), exponent),
            "rescale": (extended, basis, uniform(extended), exponent),
            "rotate": (gadget, uniform(basis, 2), key, exponent),
        }
        return operands[mode]

    def timed(self, core: Any, items: int, generator: np.random.Generator) -> tuple[Any, ...]:
        shape = items, 1, min(core.degree, TIMED_DEGREE)
        q = (1 << 32) - 1
        return Basis((q,)), *edgy_words(generator, q, (2, *shape)).astype(np.uint32)

    def run(self, simulation: Simulation, core: Any, mode: str, *operands: Any) -> Array:
        return run_on(simulation, PoseidonLowering, mode, operands)


add_driven("mm", poseidon.Mm, _Products())
add_driven("sbt", poseidon.Sbt, _Reductions())
add_driven("hfauto", poseidon.HfAuto, _Automorphisms())
add_driven("auto", poseidon.Auto, _Automorphisms())
TOP = add_driven("poseidon", poseidon.Poseidon, _Programs())
