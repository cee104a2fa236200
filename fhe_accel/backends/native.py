"""The native backend: shapes are settled here, and the Rust crate computes."""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels import Array, Backend, Basis, rns
from ..numbers import integer, negacyclic_root
from . import _native

MAX_THREADS = 1024
_CACHE_LINE = 64
#: What a composite returns for operands that it leaves to the kernel's definition.
_DECLINED: Array = NotImplemented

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


@lru_cache(maxsize=1024)
def _conversion(
    source: Basis, target: Basis, exact: bool = False, factor: int | None = None
) -> _native.Conversion:
    """The crate's form of `convert`, `convert_exact`, or with a factor `divide`."""
    own: tuple[int, ...] = ()
    if factor is None:
        plan = rns.exact_plan(source, target) if exact else rns.plan(source, target)
    else:
        plan = rns.plan(source, target, factor, -source.product)
        own = rns.quotients(target, factor, source.product)
    rows = [(*row, *own[limb : limb + 1]) for limb, row in enumerate(plan.target.weights)]
    return _native.Conversion(
        list(zip(source, *plan.digits, strict=True)),
        next(zip(rns.GUARD, *plan.guard, strict=True)) if plan.guard else None,
        list(zip(target, rows, plan.target.offsets, strict=True)),
    )


def _is_lazy(*bases: Basis) -> bool:
    """Whether every modulus is below 2^30, as the crate's composites need."""
    return all(q < 1 << 30 for basis in bases for q in basis.moduli)


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any] | type) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, _native.align_offset(buffer, _CACHE_LINE))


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
        out = _aligned(x.shape, basis.dtype)
        tables = [_table(q, x.shape[-1]) for q in basis]
        self._engine.transform(tables, forward, _rows(x, out.dtype), out)
        return out

    def ntt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, forward=True)

    def intt(self, basis: Basis, x: Array) -> Array:
        return self._transform(basis, x, forward=False)

    def _add(self, basis: Basis, a: Array, b: Array, negate: bool) -> Array:
        out = _aligned(_common_shape(a, b), basis.dtype)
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
        out = _aligned(shape[:-3] + shape[-2:], basis.dtype)
        a, b = (_rows(operand, out.dtype, shape).swapaxes(-2, -3) for operand in (a, b))
        self._engine.dot(basis.words, shape[-3], a, b, out)
        return out

    def scale(
        self, basis: Basis, x: Array, factors: Sequence[int], offsets: Sequence[int]
    ) -> Array:
        out = _aligned(x.shape, basis.dtype)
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
        out = _aligned((*x.shape[:-2], len(target), x.shape[-1]), dtype)
        limbs = list(zip(target.words, matrix, offsets, strict=True))
        self._engine.combine(limbs, max(source) - 1, _rows(x, dtype), out)
        return out.astype(target.dtype, copy=False)

    def automorphism(self, basis: Basis, x: Array, exponent: int) -> Array:
        negated = self.scale(basis, x, basis.residues(-1), basis.residues(0))
        signed = np.concatenate([_rows(x, basis.dtype), negated], axis=-1)
        return signed.take(_signed_sources(x.shape[-1], exponent), axis=-1)

    def tensor(self, basis: Basis, a: Array, b: Array) -> Array:
        shape = _common_shape(a, b)
        out = _aligned((*shape[:-4], 3, *shape[-2:]), basis.dtype)
        a, b = (_rows(operand, out.dtype, shape).swapaxes(-2, -4) for operand in (a, b))
        self._engine.tensor(basis.words, shape[-4], a, b, out)
        return out

    def _convert(self, source: Basis, target: Basis, x: Array, exact: bool) -> Array:
        if not _is_lazy(source, target):
            return _DECLINED
        out = _aligned((*x.shape[:-2], len(target), x.shape[-1]), np.uint32)
        nothing = np.empty((0, 1), np.uint32)
        self._engine.convert(_conversion(source, target, exact), _rows(x, np.uint32), nothing, out)
        return out

    def convert(self, source: Basis, target: Basis, x: Array) -> Array:
        return self._convert(source, target, x, exact=False)

    def convert_exact(self, source: Basis, target: Basis, x: Array) -> Array:
        return self._convert(source, target, x, exact=True)

    def divide(
        self, kept: Basis, dropped: Basis, x_kept: Array, x_dropped: Array, factor: int
    ) -> Array:
        if not _is_lazy(kept, dropped):
            return _DECLINED
        batch, length = (
            np.broadcast_shapes(x_kept.shape[:-2], x_dropped.shape[:-2]),
            x_kept.shape[-1],
        )
        out = _aligned((*batch, len(kept), length), np.uint32)
        x = _rows(x_dropped, np.uint32, (*batch, len(dropped), length))
        conversion = _conversion(dropped, kept, factor=factor)
        self._engine.convert(conversion, x, _rows(x_kept, np.uint32, out.shape), out)
        return out

    def key_switch(
        self, basis: Basis, special: Basis, x: Array, key: Array, digit_limbs: int
    ) -> Array:
        if not _is_lazy(basis, special):
            return _DECLINED
        extended, (*batch, limbs, degree) = basis + special, x.shape
        lifts = [_conversion(basis[run], extended) for run in rns.digit_runs(limbs, digit_limbs)]
        tables = [_table(q, degree) for q in extended]
        out = _aligned((*batch, len(extended), 2, degree), np.uint32)
        self._engine.key_switch(lifts, tables, _rows(x, np.uint32), _rows(key, np.uint32), out)
        total = out.swapaxes(-2, -3)
        if not special:
            return total
        return self.divide(basis, special, total[..., :limbs, :], total[..., limbs:, :], 1)

    def from_roots(self, basis: Basis, roots: Array) -> Array:
        *batch, count, limbs, length = roots.shape
        if limbs > 1 or count == 0 or not _is_lazy(basis):
            return _DECLINED
        out = _aligned((*batch, count + 1, 1, length), np.uint32)
        self._engine.expand_roots(basis.product, count, _rows(roots, np.uint32), out)
        return out

    def ristretto_multiply(self, inputs: Array, scalars: Array) -> Array:
        out = _aligned((len(inputs), 32), np.uint8)
        scalars = _rows(scalars, np.uint8, out.shape)
        self._engine.ristretto_multiply(_rows(inputs, np.uint8), scalars, out)
        return out

    ristretto_map_multiply = ristretto_multiply  # The crate tells the two by their row length.

    def sha512(self, messages: Sequence[bytes]) -> Array:
        out = _aligned((len(messages), 64), np.uint8)
        self._engine.sha512(messages, out)
        return out
