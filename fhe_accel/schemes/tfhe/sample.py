"""Blocks that are really encrypted: arrays of TLWE samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from ... import kernels, progress
from ...container import Reader, Writer
from ...kernels import Array
from ...kernels.torus import TORUS
from ..operands import flat_rows
from .block import Block

if TYPE_CHECKING:
    from .keys import PublicKey

#: Samples that are bootstrapped in one kernel call.
_BATCH = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sample(Block):
    key: PublicKey
    #: `[*shape, 1 limb, 1 + n]` words.
    parts: Array

    def __post_init__(self) -> None:
        self.parts.setflags(write=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[:-2]

    @property
    def rows(self) -> Array:
        return flat_rows(self.parts)

    def broadcast_to(self, shape: tuple[int, ...]) -> Self:
        return replace(self, parts=np.broadcast_to(self.parts, (*shape, *self.parts.shape[-2:])))

    def take(self, places: Array) -> Self:
        return replace(self, parts=self.rows.take(places, axis=0))

    @staticmethod
    def stack(samples: Sequence[Sample]) -> Sample:
        return replace(
            samples[0],
            parts=np.stack([sample.parts for sample in samples]),
            low=min(sample.low for sample in samples),
            high=max(sample.high for sample in samples),
            deviation=max(sample.deviation for sample in samples),
        )

    def _added(self, other: Self, negate: bool) -> Self:
        kernel = kernels.subtract if negate else kernels.add
        return replace(self, parts=kernel(TORUS, self.parts, other.parts))

    def _scaled(self, factors: Array) -> Self:
        if not factors.shape:
            return replace(self, parts=kernels.scale(TORUS, self.parts, (int(factors),), (0,)))
        rows = np.broadcast_to(factors[..., None, None], (*factors.shape, *self.parts.shape[-2:]))
        return replace(self, parts=kernels.multiply(TORUS, self.parts, rows))

    def _shifted(self, words: Array) -> Self:
        bodies = words[..., None, None] * np.eye(1, self.parts.shape[-1], dtype=np.uint32)
        return replace(self, parts=kernels.add(TORUS, self.parts, bodies))

    @classmethod
    def _bootstrapped(cls, blocks: Sequence[Self], test_vectors: Sequence[Array]) -> list[Self]:
        key, counts = blocks[0].key._bootstrapping, [len(block.rows) for block in blocks]
        rows, vectors = np.concatenate([block.rows for block in blocks]), np.stack(test_vectors)
        owners, done = np.repeat(np.arange(len(blocks)), counts), [rows[:0]]
        for batch in progress.slices("Bootstrapping", len(rows), _BATCH):
            done.append(key.bootstrap(rows[batch], vectors[owners[batch]]))
        results, ends = np.concatenate(done), np.cumsum(counts)
        return [
            replace(block, parts=results[end - count : end].reshape(block.parts.shape))
            for block, count, end in zip(blocks, counts, ends, strict=True)
        ]

    def write(self, writer: Writer, name: str) -> None:
        noise = self.parameters._stored_noise(self.deviation)
        facts = {"low": self.low, "count": self.count, "noise": noise}
        writer.fields |= {f"{name}.{fact}": value for fact, value in facts.items()}
        writer.put_residues(name, TORUS.moduli, self.parts)

    @classmethod
    def read(cls, reader: Reader, name: str, key: PublicKey, shape: tuple[int, ...]) -> Sample:
        parameters, low = key.parameters, reader.field(f"{name}.low", int)
        return cls(
            parameters=parameters,
            key=key,
            parts=reader.get_residues(name, TORUS.moduli, shape, parameters.dimension + 1),
            low=low,
            high=low + reader.integer(f"{name}.count", 1, 2 * parameters.size) - 1,
            deviation=parameters._deviation_of(reader.integer(f"{name}.noise", 0, 1 << 256)),
        )
