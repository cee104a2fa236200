"""The native backend: shapes are settled here, and the Rust crate computes."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .. import _native
from ..errors import InputError
from ..kernels import Array, Backend, Basis
from ..numbers import integer, negacyclic_root

MAX_THREADS = 1024

# Freeing one large block raises glibc's thresholds, so that it then reuses the kernels' results.
# Otherwise it maps and unmaps each, and the page faults cost as much as the arithmetic.
np.empty(30 << 20, np.uint8)


def cpu_paths() -> list[str]:
    """The vector paths that this CPU has, fastest first."""
    return _native.paths()


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=16)
def _engine(path: str, threads: int) -> _native.Engine:
    return _native.Engine(path, threads)


@lru_cache(maxsize=512)
def _table(modulus: int, degree: int) -> _native.Table:
    return _native.Table(modulus, degree, negacyclic_root(modulus, degree))


@lru_cache(maxsize=64)
def _signed_sources(degree: int, exponent: int) -> Array:
    """For each coefficient of an automorphism's result, its place in x followed by -x."""
    return np.arange(degree) * pow(exponent, -1, 2 * degree) % (2 * degree)


def _rows(x: Array, dtype: np.dtype[Any] | type, shape: tuple[int, ...] | None = None) -> Array:
    """`x` with contiguous rows of `dtype`, broadcast to `shape`. It is copied only if need be."""
    if x.dtype != dtype or x.strides[-1] != x.itemsize or not x.flags.aligned:
        x = np.array(x, dtype, order="C")
    return x if shape in (None, x.shape) else np.broadcast_to(x, shape)


def _common_shape(a: Array, b: Array) -> tuple[int, ...]:
    return a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)


class Native(Backend):
    """`path` forces one of `cpu_paths()`. `threads` defaults to the number of CPUs."""

    def __init__(self, *, path: str | None = None, threads: int | None = None) -> None:
        if path is not None and path not in cpu_paths():
            raise InputError(f"This CPU has no {path!r} path. It has {', '.join(cpu_paths())}.")
        self.name = f"native:{path}" if path else "native"
        self.path = path or cpu_paths()[0]
        self.threads = (
            cpu_count() if threads is None else integer("threads", threads, 1, MAX_THREADS)
        )
        self._engine = _engine(self.path, self.threads)

    def _transform(self, basis: Basis, x: Array, forward: bool) -> Array:
        out = np.empty(x.shape, basis.dtype)
        tables = [_table(q, x.shape[-1]) for q in basis]
        self._engine.transform(tables, forward, _rows(x, out.dtype), out)
        return out

    def ntt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, forward=True)

    def intt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, forward=False)

    def _add(self, basis: Basis, a: Array, b: Array, negate: bool) -> Array:
        out = np.empty(_common_shape(a, b), basis.dtype)
        a, b = _rows(a, out.dtype, out.shape), _rows(b, out.dtype, out.shape)
        self._engine.add(basis.words, negate, a, b, out)
        return out

    def add(self, basis: Basis, a: Array, b: Array) -> Array:
        return self._add(basis, a, b, negate=False)

    def subtract(self, basis: Basis, a: Array, b: Array) -> Array:
        return self._add(basis, a, b, negate=True)

    def multiply(self, basis: Basis, a: Array, b: Array) -> Array:
        return self.multiply_accumulate(basis, a[..., None, :, :], b[..., None, :, :])

    def multiply_accumulate(self, basis: Basis, a: Array, b: Array) -> Array:
        shape = _common_shape(a, b)
        out = np.empty(shape[:-3] + shape[-2:], basis.dtype)
        a, b = (_rows(operand, out.dtype, shape).swapaxes(-2, -3) for operand in (a, b))
        self._engine.dot(basis.words, shape[-3], a, b, out)
        return out

    def scale(
        self, basis: Basis, x: Array, factors: Sequence[int], offsets: Sequence[int]
    ) -> Array:
        out = np.empty(x.shape, basis.dtype)
        limbs = list(zip(basis.words, factors, offsets, strict=True))
        self._engine.scale(limbs, _rows(x, out.dtype), out)
        return out

    def combine(
        self,
        source: Basis,
        target: Basis,
        x: Array,
        matrix: Sequence[Sequence[int]],
        offsets: Sequence[int],
    ) -> Array:
        dtype = np.promote_types(source.dtype, target.dtype)
        out = np.empty((*x.shape[:-2], len(target), x.shape[-1]), dtype)
        limbs = list(zip(target.words, matrix, offsets, strict=True))
        self._engine.combine(limbs, max(source) - 1, _rows(x, dtype), out)
        return out.astype(target.dtype, copy=False)

    def automorphism(self, basis: Basis, x: Array, exponent: int) -> Array:
        negated = self.scale(basis, x, basis.residues(-1), basis.residues(0))
        signed = np.concatenate([_rows(x, basis.dtype), negated], axis=-1)
        return signed.take(_signed_sources(x.shape[-1], exponent), axis=-1)

    def from_roots(self, basis: Basis, roots: Array) -> Array:
        *batch, count, limbs, length = roots.shape
        if limbs > 1 or count == 0 or basis.product >= 1 << 30:
            return NotImplemented  # type: ignore[no-any-return]
        out = np.empty((*batch, count + 1, 1, length), np.uint32)
        self._engine.expand_roots(basis.product, count, _rows(roots, np.uint32), out)
        return out

    def ristretto_multiply(self, inputs: Array, scalars: Array) -> Array:
        out = np.empty((len(inputs), 32), np.uint8)
        scalars = _rows(scalars, np.uint8, out.shape)
        self._engine.ristretto_multiply(_rows(inputs, np.uint8), scalars, out)
        return out

    ristretto_map_multiply = ristretto_multiply  # The crate tells the two by their row length.

    def sha512(self, messages: Sequence[bytes]) -> Array:
        out = np.empty((len(messages), 64), np.uint8)
        self._engine.sha512(messages, out)
        return out
